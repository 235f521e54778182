#include "backends/cuda/candidates.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

#include "backends/cuda/direct/candidates.hpp"
#include "backends/cuda/generic/candidates.hpp"
#include "backends/cuda/grouped/candidates.hpp"
#include "backends/cuda/pipelined/candidates.hpp"
#include "backends/cuda/router/candidates.hpp"
#include "backends/cuda/sm90/candidates.hpp"
#include "gemmsmith/error.hpp"
#include "model/hopper/direct.hpp"

namespace gemmsmith::cuda {
namespace {

using model::hopper::FigureSets;

/// Both functions give nothing if the family cannot run the problem on the device.
struct Family {
  Features features;
  std::vector<Candidate> (*candidates)(const Problem&, const Device&, const FigureSets&);
  std::optional<Candidate> (*best)(const Problem&, const Device&, const FigureSets&, double limit_us);
  bool is_direct = false;
  bool yields_on_hopper = false;  ///< Its model is too coarse to overrule the families before it there.
};

template <auto kCandidates, auto kBest>
constexpr Family dense_family(Features features, bool is_direct = false) {
  return {features,
          [](const Problem& problem, const Device& device, const FigureSets& figures) {
            return kCandidates(problem, device, figures.of(problem));
          },
          [](const Problem& problem, const Device& device, const FigureSets& figures, double limit_us) {
            return kBest(problem, device, figures.of(problem), limit_us);
          },
          is_direct};
}

constexpr Family kGrouped = {
    grouped::kFeatures,
    [](const Problem& problem, const Device& device, const FigureSets& figures) {
      return grouped::candidates(problem, device, figures.grouped);
    },
    [](const Problem& problem, const Device& device, const FigureSets& figures, double /*limit_us*/) {
      const std::vector<Candidate> first = grouped::candidates(problem, device, figures.grouped, 1);
      return first.empty() ? std::nullopt : std::optional(first.front());
    }};

constexpr Family kRouter = {router::kFeatures,
                            [](const Problem& problem, const Device& device, const FigureSets&) {
                              return router::candidates(problem, device);
                            },
                            [](const Problem& problem, const Device& device, const FigureSets&,
                               double /*limit_us*/) { return router::best(problem, device); }};

constexpr Family kPipelined = {
    .features = pipelined::kFeatures,
    .candidates = [](const Problem& problem, const Device& device,
                     const FigureSets&) { return pipelined::candidates(problem, device); },
    .best = [](const Problem& problem, const Device& device, const FigureSets&,
               double /*limit_us*/) { return pipelined::best(problem, device); },
    .yields_on_hopper = true};

/// Its model is not fitted.
constexpr Family kGeneric = {generic::kFeatures,
                             [](const Problem& problem, const Device& device, const FigureSets&) {
                               return generic::candidates(problem, device);
                             },
                             [](const Problem& problem, const Device& device, const FigureSets&,
                                double limit_us) { return generic::best(problem, device, limit_us); }};

// The most specialised comes first. Families sum in different orders, so with `batch_invariant` the first one
// that can run the problem is the only one: a choice between them would make the bits depend on M.
constexpr std::array kFamilies = {dense_family<direct::candidates, direct::best>(direct::kFeatures, true),
                                  dense_family<sm90::candidates, sm90::best>(sm90::kFeatures),
                                  kGrouped,
                                  kRouter,
                                  kPipelined,
                                  kGeneric};

/// Direct and streaming kernels each run slower after the other kind, which no single product's time shows.
/// With 8-bit weights the direct ones keep up in most of a layer, so there another family must win by this
/// much.
double mixing_us(const Problem& problem) {
  // Every direct block reads all tokens, and more than this no longer stay in L1.
  const bool has_few_tokens = problem.m * problem.k < 100'000;
  return model::hopper::FigureSets::is_in_layer(problem) && bits_of(problem.b.type) == 8 && has_few_tokens
             ? 10
             : 0;
}

void add_launch_time(Candidate& candidate, double us) {
  candidate.predicted_us += us;
  candidate.parts.launch += us;
}

/// What puts all of `offers` well behind the fastest of `others`.
double yielding_us(const std::vector<Candidate>& offers, const std::vector<Candidate>& others) {
  if (offers.empty() || others.empty()) return 0;
  const auto least = [](const std::vector<Candidate>& candidates) {
    return std::ranges::min_element(candidates, {}, &Candidate::predicted_us)->predicted_us;
  };
  return std::max(0.0, 1.25 * least(others) - least(offers));
}

}  // namespace

std::vector<Candidate> own_candidates(const Problem& problem, const Device& device,
                                      const model::hopper::FigureSets& figures) {
  std::vector<Candidate> all;
  double surcharge_us = 0;
  const Features needed = features_of(problem);
  for (const Family& family : kFamilies) {
    if (!family.features.covers(needed)) continue;
    std::vector<Candidate> offers = family.candidates(problem, device, figures);
    const double behind_us = family.yields_on_hopper && is_hopper(device) ? yielding_us(offers, all) : 0;
    for (Candidate& candidate : offers) {
      add_launch_time(candidate, std::max(surcharge_us, behind_us));
      all.push_back(std::move(candidate));
    }
    if (family.is_direct && !all.empty()) surcharge_us = mixing_us(problem);
    if (problem.numerics.batch_invariant && !all.empty()) break;
  }
  std::ranges::stable_sort(all, {}, &Candidate::predicted_us);
  return all;
}

std::vector<Candidate> fit_for_layer(const Problem& problem, std::vector<Candidate> candidates) {
  const auto is_direct = [](const Candidate& candidate) {
    return model::hopper::direct_instance(candidate.solution).has_value();
  };
  if (mixing_us(problem) == 0 || candidates.empty() || !is_direct(candidates.front())) return candidates;
  std::erase_if(candidates, [&](const Candidate& candidate) {
    return candidate.solution.backend == kBackendName && !is_direct(candidate);
  });
  return candidates;
}

Solution own_best(const Problem& problem, const Device& device, const model::hopper::FigureSets& figures) {
  std::optional<Candidate> best;
  const Features needed = features_of(problem);
  for (const Family& family : kFamilies) {
    if (!family.features.covers(needed) || (best && family.yields_on_hopper && is_hopper(device))) continue;
    const double limit_us = best ? best->predicted_us : std::numeric_limits<double>::infinity();
    std::optional<Candidate> offer = family.best(problem, device, figures, limit_us);
    if (offer && (!best || offer->predicted_us < limit_us)) best = std::move(offer);
    if (family.is_direct && best) best->predicted_us -= mixing_us(problem);
    if (problem.numerics.batch_invariant && best) break;
  }
  if (!best) throw Unsupported("no CUDA kernel runs " + to_string(problem));
  return std::move(best->solution);
}

}  // namespace gemmsmith::cuda

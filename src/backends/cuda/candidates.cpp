#include "backends/cuda/candidates.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <limits>
#include <optional>

#include "backends/cuda/direct/candidates.hpp"
#include "backends/cuda/generic/candidates.hpp"
#include "backends/cuda/sm90/candidates.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::cuda {
namespace {

using model::hopper::Figures;

/// Both functions give nothing if the family cannot run the problem on the device.
struct Family {
  Features features;
  std::vector<Candidate> (*candidates)(const Problem&, const Device&, const Figures&);
  std::optional<Candidate> (*best)(const Problem&, const Device&, const Figures&, double limit_us);
};

/// Its model is not fitted.
constexpr Family kGeneric = {generic::kFeatures,
                             [](const Problem& problem, const Device& device, const Figures&) {
                               return generic::candidates(problem, device);
                             },
                             [](const Problem& problem, const Device& device, const Figures&,
                                double limit_us) { return generic::best(problem, device, limit_us); }};

// The most specialised comes first. Families sum in different orders, so with `batch_invariant` the first one
// that can run the problem is the only one: a choice between them would make the bits depend on M.
constexpr auto kFamilies = std::to_array<Family>({{direct::kFeatures, direct::candidates, direct::best},
                                                  {sm90::kFeatures, sm90::candidates, sm90::best},
                                                  kGeneric});

}  // namespace

std::vector<Candidate> own_candidates(const Problem& problem, const Device& device,
                                      const model::hopper::FigureSets& figures) {
  std::vector<Candidate> all;
  const Features needed = features_of(problem);
  for (const Family& family : kFamilies) {
    if (!family.features.covers(needed)) continue;
    std::ranges::move(family.candidates(problem, device, figures.of(problem)), std::back_inserter(all));
    if (problem.numerics.batch_invariant && !all.empty()) break;
  }
  std::ranges::stable_sort(all, {}, &Candidate::predicted_us);
  return all;
}

Solution own_best(const Problem& problem, const Device& device, const model::hopper::FigureSets& figures) {
  std::optional<Candidate> best;
  const Features needed = features_of(problem);
  for (const Family& family : kFamilies) {
    if (!family.features.covers(needed)) continue;
    const double limit_us = best ? best->predicted_us : std::numeric_limits<double>::infinity();
    std::optional<Candidate> offer = family.best(problem, device, figures.of(problem), limit_us);
    if (offer && (!best || offer->predicted_us < limit_us)) best = std::move(offer);
    if (problem.numerics.batch_invariant && best) break;
  }
  if (!best) throw Unsupported("no CUDA kernel runs " + to_string(problem));
  return std::move(best->solution);
}

}  // namespace gemmsmith::cuda

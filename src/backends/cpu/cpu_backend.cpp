// Solutions such as `cpu.blocked_avx2.mr6_mc768_nc1024_kc256_nb256`: listing, naming and checking them.
#include "backends/cpu/cpu_backend.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <map>
#include <string>

#include "backends/cpu/launcher.hpp"
#include "backends/cpu/layer.hpp"
#include "gemmsmith/error.hpp"
#include "model/cpu/search.hpp"
#include "model/groups/even_routing.hpp"

namespace gemmsmith::cpu {
namespace {

constexpr std::string_view kSplitM = "splitm";

struct NumericKnob {
  std::string_view name;
  int Config::* field;
};

constexpr std::array<NumericKnob, 7> kKnobs{{{"mr", &Config::mr},
                                             {"mc", &Config::mc},
                                             {"nc", &Config::nc},
                                             {"kc", &Config::kc},
                                             {"nb", &Config::nb},
                                             {"ks", &Config::ks},
                                             {"threads", &Config::threads}}};

std::string kernel_name(Path path, const InstructionSet& isa) {
  return std::string(name_of(path)).append("_").append(isa.name);
}

Solution solution_of(const Config& config, const InstructionSet& isa) {
  Solution solution{"cpu", kernel_name(config.path, isa)};
  for (const auto& [name, field] : kKnobs) {
    if (config.*field != 0) solution.knobs.push_back({std::string(name), config.*field});
  }
  if (config.split_m) solution.knobs.push_back({std::string(kSplitM)});
  return solution;
}

Config config_of(const Solution& solution, Path path) {
  Config config{.path = path};
  for (const Knob& knob : solution.knobs) {
    const auto* known = std::ranges::find(kKnobs, knob.name, &NumericKnob::name);
    if (known != kKnobs.end() && knob.value > 0) {
      config.*known->field = *knob.value;
    } else if (knob.name == kSplitM && !knob.value) {
      config.split_m = true;
    } else {
      throw Unsupported(
          "the knob '" + knob.name +
          "' is not one of mr, mc, nc, kc, nb, ks and threads with a positive number, or splitm");
    }
  }
  return config;
}

void expect(bool holds, const std::string& knob, int value, const std::string& rule) {
  if (holds) return;
  throw Unsupported("the knob " + knob + " is " + (value == 0 ? "missing" : std::to_string(value)) +
                    ", but must be " + rule);
}

void check_path(const Problem& problem, Path path) {
  if (const std::string_view objection = objection_to(problem, path); !objection.empty())
    throw Unsupported(std::string(objection));
}

void check_square_knobs(const Config& config) {
  expect(config.mr == 0, "mr", config.mr, "left out");
  expect(config.mc >= kSquaresTile, "mc", config.mc, "at least 32");
  expect(config.nb > 0 && config.nb % kSquaresTile == 0, "nb", config.nb, "a multiple of 32");
  expect(config.ks % 64 == 0, "ks", config.ks, "a multiple of 64");
}

void check_vector_knobs(const Problem& problem, const Config& config, const InstructionSet& isa) {
  std::string heights = "one of";
  for (int rows = 1; rows <= kMaxTileRows; ++rows) {
    if (has_tile(isa, problem, config.path, rows)) heights += " " + std::to_string(rows);
  }
  expect(has_tile(isa, problem, config.path, config.mr), "mr", config.mr, heights);
  expect(config.mc >= config.mr, "mc", config.mc, "at least mr");
  const bool by_strips = config.path != Path::turned && !uses_dots(problem, config.path);
  expect(config.nb > 0 && (!by_strips || config.nb % kStrip == 0), "nb", config.nb,
         by_strips ? "a multiple of 64" : "positive");
  const bool by_rows = problem.b.order == Order::row_major;
  expect(
      config.ks == 0 || (by_rows && config.ks >= 4 && std::has_single_bit(static_cast<unsigned>(config.ks))),
      "ks", config.ks, by_rows ? "a power of two from 4" : "left out unless the weights are stored [K,N]");
}

void check(const Problem& problem, const Config& config, const InstructionSet& isa) {
  check_path(problem, config.path);
  uses_squares(config.path) ? check_square_knobs(config) : check_vector_knobs(problem, config, isa);
  expect(config.nc > 0 && config.nc % kStrip == 0, "nc", config.nc, "a multiple of 64");
  // No stretch of K may start within one scale's elements and end within another's.
  expect(config.kc > 0 && config.kc % 128 == 0 && config.kc <= kMaxDepth, "kc", config.kc,
         "a multiple of 128 up to " + std::to_string(kMaxDepth));
}

/// A table may give each M another candidate, so under `batch_invariant` all of them must round alike.
bool is_offered(const Problem& problem, const InstructionSet& isa) {
  return !problem.numerics.batch_invariant || isa.has_fma == supported_kernels().front().isa.has_fma;
}

double time_of(const RatedConfig& rated) { return rated.prediction.us; }

std::pair<InstructionSet, RatedConfig> fastest(const Problem& problem, const Device& device,
                                               std::span<const Kernels> sets) {
  std::pair<InstructionSet, RatedConfig> best{
      {}, {.prediction = {.us = std::numeric_limits<double>::infinity()}}};
  const Problem first = model::even_products(problem).first;
  for (const Kernels& kernels : sets) {
    if (!is_offered(problem, kernels.isa) || least_us(first, device, kernels.isa) > time_of(best.second))
      continue;
    const RatedConfig rated = fastest_config(problem, device, kernels.isa);
    if (time_of(rated) < time_of(best.second)) best = {kernels.isa, rated};
  }
  return best;
}

std::unique_ptr<const Launcher> launcher_for(const Problem& problem, const Kernels& kernels,
                                             const Config& config, const Device& device) {
  if (!problem.grouped()) return make_launcher(problem, kernels, config, device.compute_units);
  const SizedConfig given{config, model::even_products(problem).first.m};
  return problem.routed() ? make_layer_launcher(problem, kernels, given, device)
                          : make_grouped_launcher({problem}, kernels, given, device);
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(AmxSource request_amx) : request_amx_(request_amx) {}

  [[nodiscard]] std::string_view name() const override { return "cpu"; }
  [[nodiscard]] Features features() const override {
    return with_weight_only(kDenseProduct).with(Feature::residual, Feature::groups, Feature::experts);
  }

  /// All settings of the paths that stand a chance, and the best one of each other kernel.
  [[nodiscard]] std::vector<Candidate> candidates(const Problem& problem,
                                                  const Device& device) const override {
    constexpr double kHopeless = 1.3;
    const std::vector<Kernels> sets = kernels_for(problem);
    const double fastest_us = time_of(fastest(problem, device, sets).second);
    // Equal times keep their order, as they do in `fastest`.
    std::multimap<double, Candidate> ranked;
    for (const Kernels& kernels : sets) {
      if (!is_offered(problem, kernels.isa)) continue;
      for (const Path path : kPaths) {
        std::vector<RatedConfig> settings = rate_configs(problem, device, kernels.isa, path);
        if (settings.empty()) continue;
        const RatedConfig first = std::ranges::min(settings, {}, time_of);
        if (time_of(first) > kHopeless * fastest_us) settings = {first};
        for (const auto& [config, prediction] : settings)
          ranked.emplace(prediction.us,
                         Candidate{solution_of(config, kernels.isa), prediction.us, false, prediction.parts});
      }
    }
    std::vector<Candidate> list;
    for (auto& [us, candidate] : ranked) list.push_back(std::move(candidate));
    return list;
  }

  [[nodiscard]] Solution best(const Problem& problem, const Device& device) const override {
    const auto [isa, rated] = fastest(problem, device, kernels_for(problem));
    return solution_of(rated.config, isa);
  }

  [[nodiscard]] std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution,
                                                     const Device& device) const override {
    if (solution.kernel.starts_with(name_of(Path::vnni))) check_path(problem, Path::vnni);
    if (solution.kernel.starts_with(name_of(Path::amx))) {
      check_path(problem, Path::amx);
      if (request_amx_().unit == nullptr) throw Unsupported("AMX cannot be used: " + request_amx_().why_none);
    }
    std::string known;
    for (const Kernels& kernels : kernels_for(problem)) {
      for (const Path path : kPaths) {
        if (!has_path(kernels.isa, path, problem.a.type)) continue;
        const std::string kernel = kernel_name(path, kernels.isa);
        if (kernel == solution.kernel) {
          const Config config = config_of(solution, path);
          check(problem, config, kernels.isa);
          return launcher_for(problem, kernels, config, device);
        }
        known += " " + kernel;
      }
    }
    throw Unsupported("this CPU has no kernel '" + solution.kernel + "'; it has" + known);
  }

 private:
  /// The best set works with AMX, where the problem can use it.
  [[nodiscard]] std::vector<Kernels> kernels_for(const Problem& problem) const {
    std::vector<Kernels> sets(supported_kernels().begin(), supported_kernels().end());
    if (objection_to(problem, Path::amx).empty()) sets.front().amx = request_amx_().unit;
    sets.front().isa.has_amx = sets.front().amx != nullptr;
    return sets;
  }

  AmxSource request_amx_;
};

}  // namespace

const Backend& backend() {
  static const CpuBackend instance(amx::request_access);
  return instance;
}

std::unique_ptr<const Backend> make_backend(AmxSource request_amx) {
  return std::make_unique<CpuBackend>(request_amx);
}

}  // namespace gemmsmith::cpu

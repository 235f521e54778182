// Solutions such as `cpu.blocked_avx2.mr6_mc768_nc1024_kc256_nb256`: listing, naming and checking them.
#include "backends/cpu/cpu_backend.hpp"

#include <algorithm>
#include <bit>
#include <string>

#include "backends/cpu/launcher.hpp"
#include "gemmsmith/error.hpp"
#include "model/cpu_cost.hpp"

namespace gemmsmith::cpu {
namespace {

constexpr std::array kPaths{Path::blocked, Path::stream};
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
  return (path == Path::blocked ? "blocked_" : "stream_") + std::string(isa.name);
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

/// Outer products sum in the order of K whatever the settings. Dot products do not, which only integers hide.
bool breaks_invariance(const Problem& problem, Path path) {
  return problem.numerics.batch_invariant && uses_dots(problem, path) && problem.a.type != DType::i8;
}

void check(const Problem& problem, const Config& config, const InstructionSet& isa) {
  constexpr int kMaxDotDepth = 16384;
  const auto expect = [](bool holds, const std::string& knob, int value, const std::string& rule) {
    if (holds) return;
    throw Unsupported("the knob " + knob + " is " + (value == 0 ? "missing" : std::to_string(value)) +
                      ", but must be " + rule);
  };
  if (breaks_invariance(problem, config.path)) {
    throw Unsupported("streaming weights that are stored [N,K] is not batch-invariant");
  }
  const bool dots = uses_dots(problem, config.path);
  const bool blocked = config.path == Path::blocked;
  const int max_depth = dots ? kMaxDotDepth : kMaxPanelDepth;
  std::string heights = "one of";
  for (int rows = 1; rows <= kMaxTileRows; ++rows) {
    if (has_tile(isa, dots, rows)) heights += " " + std::to_string(rows);
  }
  expect(has_tile(isa, dots, config.mr), "mr", config.mr, heights);
  expect(config.mc >= config.mr, "mc", config.mc, "at least mr");
  expect(config.nc > 0 && config.nc % kStrip == 0, "nc", config.nc, "a multiple of 64");
  // No stretch of K may start within one scale's elements and end within another's.
  expect(config.kc > 0 && config.kc % 128 == 0 && config.kc <= max_depth, "kc", config.kc,
         "a multiple of 128 up to " + std::to_string(max_depth));
  expect(blocked ? config.nb > 0 && config.nb % kStrip == 0 : config.nb == 0, "nb", config.nb,
         blocked ? "a multiple of 64" : "left out when streaming");
  const bool sweeps = !blocked && !dots;
  expect(sweeps ? config.ks >= 8 && std::has_single_bit(static_cast<unsigned>(config.ks)) : config.ks == 0,
         "ks", config.ks,
         sweeps ? "a power of two from 8" : "left out unless weights stored [K,N] or packed are streamed");
}

class CpuBackend final : public Backend {
 public:
  [[nodiscard]] std::string_view name() const override { return "cpu"; }

  /// Several settings of each path for the best instruction set, and one for each of the others.
  [[nodiscard]] std::vector<Candidate> candidates(const Problem& problem,
                                                  const Device& device) const override {
    constexpr std::size_t kPerPath = 10;
    constexpr double kHopeless = 1.5;
    const InstructionSet& best = supported_kernels().front().isa;
    std::vector<Candidate> list;
    for (const Kernels& kernels : supported_kernels()) {
      const InstructionSet& isa = kernels.isa;
      // A table may give each M another candidate, so all of them must round alike.
      if (problem.numerics.batch_invariant && isa.has_fma != best.has_fma) continue;
      std::vector<std::vector<RankedConfig>> paths;
      double fastest = std::numeric_limits<double>::infinity();
      for (const Path path : kPaths) {
        if (breaks_invariance(problem, path)) continue;
        paths.push_back(rank_configs(problem, device, isa, path));
        fastest = std::min(fastest, paths.back().front().predicted_us);
      }
      for (const std::vector<RankedConfig>& ranked : paths) {
        const bool contends = isa.name == best.name && ranked.front().predicted_us <= kHopeless * fastest;
        for (const auto& [config, us] :
             std::span(ranked).first(std::min(contends ? kPerPath : 1, ranked.size()))) {
          list.push_back({solution_of(config, isa), us});
        }
      }
    }
    std::ranges::stable_sort(list, {}, &Candidate::predicted_us);
    return list;
  }

  [[nodiscard]] std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution,
                                                     const Device& device) const override {
    std::string known;
    for (const Kernels& kernels : supported_kernels()) {
      for (const Path path : kPaths) {
        const std::string kernel = kernel_name(path, kernels.isa);
        if (kernel == solution.kernel) {
          const Config config = config_of(solution, path);
          check(problem, config, kernels.isa);
          return make_launcher(problem, kernels, config, device.compute_units);
        }
        known += " " + kernel;
      }
    }
    throw Unsupported("this CPU has no kernel '" + solution.kernel + "'; it has" + known);
  }
};

}  // namespace

const Backend& backend() {
  static const CpuBackend instance;
  return instance;
}

}  // namespace gemmsmith::cpu

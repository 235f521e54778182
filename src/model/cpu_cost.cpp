#include "model/cpu_cost.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

namespace gemmsmith::cpu {
namespace {

// Round figures for a server core of the last decade. Times are in cycles.
constexpr double kVectorOpsPerCycle = 2;
constexpr double kLoadsPerCycle = 2;
constexpr double kFmaLatency = 4;
constexpr double kL2BytesPerCycle = 24;
constexpr double kL3BytesPerCycle = 8;
constexpr double kCoreGbps = 12;
constexpr double kCallCycles = 30;
constexpr double kLaunchUs = 0.3;
constexpr double kForkUs = 2;

double real(std::int64_t count) { return static_cast<double>(count); }

/// Cores add bandwidth until the memory channels are busy, and larger processors have more of those.
double memory_gbps(double cores) { return kCoreGbps * std::min(cores, 2 * std::sqrt(cores)); }

/// Vector operations that turn stored elements into one vector of words.
double decode_ops(DType type, const InstructionSet& isa) {
  switch (type) {
    case DType::f64:
    case DType::f32: return 0;
    case DType::bf16: return 2;
    case DType::f16: return isa.lanes == 1 ? 10 : 2;
    case DType::i8: return 3;
    case DType::e5m2: return 5;
    case DType::e2m1: return 7;
    case DType::e4m3: return 8;
    default: return 4 + isa.lanes;
  }
}

/// The cycles that one thread spends on one tile.
class TileCost {
 public:
  TileCost(const Problem& problem, const Device& device, const InstructionSet& isa, const Config& config,
           const Grid& grid)
      : problem_(problem),
        device_(device),
        isa_(isa),
        config_(config),
        dots_(uses_dots(problem, config.path)),
        rows_(grid.rows.longest()),
        columns_(real(grid.columns.longest()) * (problem.gated() ? 2 : 1)),
        word_(word_bytes(problem.a.type)),
        lanes_(std::max(1.0, isa.lanes * 4 / word_)),
        word_depth_(problem.a.type == DType::i8 && isa.lanes > 1 ? 2 : 1),
        words_(real(problem.k) / word_depth_),
        panel_words_(std::max(1.0, std::min(words_, config.kc / word_depth_))),
        memory_bytes_per_cycle_(std::min(kCoreGbps, device.memory_gbps / grid.threads) / device.clock_ghz) {}

  [[nodiscard]] double total() const {
    const double activations = convert(problem_.a, real(rows_), problem_.a.order == Order::col_major);
    if (config_.path == Path::blocked) {
      const double weights = convert(problem_.b, columns_, problem_.b.order == Order::col_major);
      return activations + weights + multiply() + finish();
    }
    return activations + overlap(multiply(), read(problem_.b, columns_) * stream_penalty()) + finish();
  }

 private:
  /// Prefetching hides most of the shorter of two times.
  static double overlap(double x, double y) { return std::max(x, y) + 0.3 * std::min(x, y); }

  [[nodiscard]] double read(const Matrix& matrix, double lines) const {
    return lines * real(bytes_of(matrix.type, problem_.k)) / memory_bytes_per_cycle_;
  }

  /// Short runs of memory start slowly, and what is prefetched has to wait in L2.
  [[nodiscard]] double stream_penalty() const {
    const double element = bits_of(problem_.b.type) / 8.0;
    if (dots_) return 1 + 256 / (panel_words_ * word_depth_ * element);
    const double run = element * (problem_.b.order == Order::packed ? real(kStrip) * config_.ks : columns_);
    return 1 + 256 / run + 0.5 * element * columns_ * config_.ks / real(device_.l2_bytes);
  }

  [[nodiscard]] double convert(const Matrix& matrix, double lines, bool transposes) const {
    const double ops = 2 + decode_ops(matrix.type, isa_) + (transposes ? 2 + 2 * std::log2(lanes_) : 0);
    return overlap(lines * words_ / lanes_ * ops / kVectorOpsPerCycle, read(matrix, lines));
  }

  /// Cycles to bring `bytes` into L1 from a working set that is used over and over.
  [[nodiscard]] double fetch(double bytes, double working_set) const {
    if (working_set <= 0.7 * real(device_.l1_bytes)) return 0;
    return bytes / (working_set <= 0.6 * real(device_.l2_bytes) ? kL2BytesPerCycle : kL3BytesPerCycle);
  }

  /// One register tile of `rows`, moved over all columns and all of K.
  [[nodiscard]] double sweep(int rows) const {
    const bool blocked = config_.path == Path::blocked;
    const double vectors = dots_ ? kDotColumns : tile_vectors(isa_, rows);
    const double sums = rows * vectors;
    const double ops_per_product = problem_.a.type == DType::i8 || !isa_.has_fma ? 2 : 1;
    const double ops = sums * ops_per_product + (blocked ? 0 : vectors * decode_ops(problem_.b.type, isa_));
    const double vector_bytes = lanes_ * word_;
    double loads = (rows + vectors) / kLoadsPerCycle;
    double steps_per_call = panel_words_;
    double per_call = kCallCycles + fetch(2 * sums * vector_bytes, real(rows_) * columns_ * word_);
    if (dots_) {
      loads += fetch(rows * vector_bytes, real(rows_ + kDotColumns) * panel_words_ * word_);
      steps_per_call /= lanes_;
      per_call = kCallCycles + 5 * sums;
    } else if (blocked) {
      const double panel_columns = std::min(columns_, real(config_.nb));
      loads = std::max(loads, fetch(vectors * vector_bytes, panel_columns * panel_words_ * word_));
      // The rows of A come from afar once for each panel of B.
      per_call += fetch(rows * panel_words_ * word_, real(rows_) * panel_words_ * word_) * vectors * lanes_ /
                  panel_columns / 2;
    } else {
      steps_per_call = std::min(panel_words_, config_.ks / word_depth_);
      per_call += sums;
    }
    const double step = overlap(std::max(ops / kVectorOpsPerCycle, kFmaLatency), loads);
    return columns_ * words_ / (vectors * lanes_) * (step + per_call / steps_per_call);
  }

  [[nodiscard]] double multiply() const {
    double cycles = 0;
    std::int64_t left = rows_;
    for (int rows = config_.mr; left > 0; --rows) {
      if (rows > left || !has_tile(isa_, dots_, rows)) continue;
      cycles += real(left / rows) * sweep(rows);
      left %= rows;
    }
    return cycles;
  }

  [[nodiscard]] double finish() const {
    const bool vectorised = bits_of(problem_.d.type) > 8 && problem_.d.type != DType::f64;
    const double ops = problem_.epilogue.activation == Activation::none ? 12 : 40;
    const double each = vectorised ? ops / kVectorOpsPerCycle / lanes_ : 20;
    return real(rows_) * columns_ * each +
           real(rows_) * columns_ * (bits_of(problem_.d.type) / 8.0) / memory_bytes_per_cycle_;
  }

  const Problem& problem_;
  const Device& device_;
  const InstructionSet& isa_;
  const Config& config_;
  bool dots_;
  std::int64_t rows_;
  double columns_;
  double word_;
  double lanes_;
  double word_depth_;
  double words_;
  double panel_words_;
  double memory_bytes_per_cycle_;
};

double tflops_of(double cores, double clock_ghz, const InstructionSet& isa) {
  return cores * clock_ghz * kVectorOpsPerCycle * isa.lanes * (isa.has_fma ? 2 : 1) / 1e3;
}

/// Physical cores, as the device's rate implies. Threads beyond them share their arithmetic units.
double cores_of(const Device& device) {
  const auto* best = std::ranges::find(kInstructionSets, device.arch, &InstructionSet::name);
  return best == kInstructionSets.end() ? device.compute_units
                                        : device.tflops_f32 / tflops_of(1, device.clock_ghz, *best);
}

std::vector<int> tallest_tiles(const InstructionSet& isa, bool dots, std::size_t count) {
  std::vector<int> heights;
  for (int rows = kMaxTileRows; rows > 0 && heights.size() < count; --rows) {
    if (has_tile(isa, dots, rows)) heights.push_back(rows);
  }
  return heights;
}

std::vector<Config> blocked_configs(const Problem& problem, const Device& device, const InstructionSet& isa) {
  std::vector<Config> configs;
  const int widest = isa.registers * 3 / 4;
  for (const int mr : {widest / 2, widest / 4}) {
    if (!has_tile(isa, false, mr)) continue;
    for (const int kc : {256, 512}) {
      // A panel of B takes at most half of L2.
      const std::int64_t fits = device.l2_bytes / 2 / (kc * kStrip * word_bytes(problem.a.type));
      const auto nb = static_cast<int>(std::clamp<std::int64_t>(fits, 1, 8) * kStrip);
      for (const auto& [mc, nc] : {std::pair{1536, 1536}, {768, 1024}, {384, 512}}) {
        for (const bool split_m : {false, true}) {
          configs.push_back({.mr = mr, .mc = mc, .nc = nc, .kc = kc, .nb = nb, .split_m = split_m});
        }
      }
    }
  }
  return configs;
}

std::vector<Config> stream_configs(const Problem& problem, const InstructionSet& isa) {
  std::vector<Config> configs;
  const bool dots = uses_dots(problem, Path::stream);
  const int least_ks = problem.b.order == Order::packed ? 64 : 16;
  for (const int mr : tallest_tiles(isa, dots, dots ? 2 : 3)) {
    for (const int nc : {4096, 1024}) {
      for (const int factor : {1, 2, 8}) {
        Config config{.path = Path::stream, .mr = mr, .mc = 96, .nc = nc, .kc = kMaxPanelDepth};
        (dots ? config.kc : config.ks) = factor * (dots ? 1024 : least_ks);
        configs.push_back(config);
      }
    }
  }
  return configs;
}

/// What is left of a Config once the problem's sizes have capped it.
auto effect_of(const Problem& problem, const Config& config, const Grid& grid) {
  const auto capped = [](std::int64_t knob, std::int64_t size) { return std::min(knob, size); };
  return std::array{capped(config.mr, problem.m),
                    grid.rows.parts,
                    grid.columns.parts,
                    capped(config.kc, problem.k),
                    capped(config.nb, grid.columns.longest()),
                    capped(config.ks, problem.k),
                    std::int64_t{grid.threads}};
}

}  // namespace

void estimate_rates(Device& device, const InstructionSet& best, int cores) {
  device.arch = best.name;
  device.memory_gbps = memory_gbps(cores);
  device.tflops_f32 = tflops_of(cores, device.clock_ghz, best);
  device.tflops_f64 = best.lanes > 1 ? device.tflops_f32 / 2 : device.tflops_f32;
  device.tflops_16bit = device.tflops_f32;
  device.tflops_8bit = device.tflops_f32;
}

double predict_us(const Problem& problem, const Device& device, const InstructionSet& isa,
                  const Config& config) {
  if (problem.empty()) return kLaunchUs;
  const Grid grid = make_grid(problem, config, device.compute_units);
  const double waves = std::ceil(real(problem.batch * grid.rows.parts * grid.columns.parts) / grid.threads);
  const double crowding = std::max(1.0, grid.threads / cores_of(device));
  const double cycles = waves * crowding * TileCost(problem, device, isa, config, grid).total();
  return kLaunchUs + kForkUs * std::log2(grid.threads) + cycles / (device.clock_ghz * 1e3);
}

std::vector<RankedConfig> rank_configs(const Problem& problem, const Device& device,
                                       const InstructionSet& isa, Path path) {
  // Below this, waking every thread may cost more than it gains.
  constexpr double kBriefUs = 50;
  std::vector<RankedConfig> ranked;
  std::set<std::array<std::int64_t, 7>> effects;
  for (Config config :
       path == Path::blocked ? blocked_configs(problem, device, isa) : stream_configs(problem, isa)) {
    for (int threads = device.compute_units; threads > 0;
         threads = threads == 1 ? 0 : std::max(threads / 4, 1)) {
      config.threads = threads == device.compute_units ? 0 : threads;
      const double us = predict_us(problem, device, isa, config);
      if (effects.insert(effect_of(problem, config, make_grid(problem, config, threads))).second) {
        ranked.push_back({config, us});
      }
      if (us > kBriefUs) break;
    }
  }
  std::ranges::stable_sort(ranked, {}, &RankedConfig::predicted_us);
  return ranked;
}

}  // namespace gemmsmith::cpu

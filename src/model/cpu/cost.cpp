#include "model/cpu/cost.hpp"

#include <algorithm>
#include <cmath>

#include "model/cpu/squares.hpp"

namespace gemmsmith::cpu {
namespace {

// Round figures for a server core of the last decade. Times are in cycles.
constexpr double kProductsPerCycle = 2;
constexpr double kMixedOpsPerCycle = 2.6;
constexpr double kLoadsPerCycle = 2;
constexpr double kFmaLatency = 4;
constexpr double kTransposeCycles = 2.5;
constexpr double kBlockCycles = 100;
constexpr double kCoreGbps = 18;
constexpr double kLaunchUs = 0.3;
constexpr double kForkUs = 2;

double real(std::int64_t count) { return static_cast<double>(count); }

/// The bus is as wide as the widest vectors.
double l2_bytes_per_cycle(const Device& device) { return device.arch == kAvx512.name ? 48 : 24; }
/// Cores have a large L2 where their L3 is far away.
bool has_far_l3(const Device& device) { return device.l2_bytes > (1 << 20); }
double l3_bytes_per_cycle(const Device& device) { return has_far_l3(device) ? 3 : 8; }

/// Vector operations that turn stored elements into one vector of words.
double decode_ops(DType type, bool along_k, const InstructionSet& isa) {
  switch (type) {
    case DType::f64:
    case DType::f32: return 0;
    case DType::bf16: return 2;
    case DType::f16: return isa.lanes == 1 ? 10 : 2;
    case DType::i8: return along_k || isa.lanes == 1 ? 1 : 5;
    case DType::e2m1: return 3;
    case DType::u4: return 4;
    case DType::e5m2_fnuz: return 4 + isa.lanes;
    case DType::e4m3:
    case DType::e5m2:
    case DType::e4m3_fnuz:
    case DType::i32:
    case DType::e8m0: break;
  }
  return 6;
}

/// What one thread spends on one tile, in cycles.
class TileCost {
 public:
  TileCost(const Problem& problem, const Device& device, const InstructionSet& isa, const Config& config,
           const Grid& grid)
      : problem_(problem),
        device_(device),
        isa_(isa),
        config_(config),
        rows_(grid.rows.longest()),
        columns_(grid.columns.longest() * (problem.gated() ? 2 : 1)),
        word_(word_bytes(problem.a.type)),
        lanes_(std::max(1.0, isa.lanes * 4 / word_)),
        vector_bytes_(lanes_ * word_),
        word_depth_(problem.a.type == DType::i8 && isa.lanes > 1 ? 2 : 1),
        words_(real(problem.k) / word_depth_),
        panel_words_(std::clamp(words_, 1.0, config.kc / word_depth_)),
        block_words_(config.ks == 0 ? panel_words_ : std::min(panel_words_, config.ks / word_depth_)),
        block_columns_(real(std::min<std::int64_t>(config.nb, columns_))),
        memory_rate_(memory_bytes_per_cycle(device, grid.threads)) {}

  [[nodiscard]] TimeParts parts() {
    const bool turned = config_.path == Path::turned;
    const bool dots = uses_dots(problem_, config_.path);
    std::int64_t left = turned ? columns_ : rows_;
    for (int height = config_.mr; left > 0; --height) {
      if (height > left || !has_tile(isa_, problem_, config_.path, height)) continue;
      const double passes = real(left / height);
      dots ? add_dot_passes(height, passes) : add_outer_passes(height, passes);
      left %= height;
    }
    add_conversions();
    add_memory();
    add_epilogue();
    return parts_;
  }

 private:
  [[nodiscard]] bool fits_l1(double bytes) const { return bytes <= 0.6 * real(device_.l1_bytes); }

  /// Cycles to bring `bytes` into L1 from a working set that is used over and over.
  [[nodiscard]] double fetch(double bytes, double working_set) const {
    if (fits_l1(working_set)) return 0;
    // L2 begins to miss well before it is full.
    const double misses = std::clamp((working_set / real(usable_l2_bytes(device_)) - 0.6) / 1.4, 0.0, 1.0);
    return bytes * std::lerp(1 / l2_bytes_per_cycle(device_), 1 / l3_bytes_per_cycle(device_), misses);
  }

  [[nodiscard]] double weight_bytes() const { return bits_of(problem_.b.type) / 8.0 * word_depth_; }

  /// Steps of a register tile with `height` by `width` vectors of sums.
  void add_steps(double steps, double height, double width) {
    const bool converts = config_.path == Path::stream;
    const double products = height * width * (isa_.has_fma ? 1 : 2);
    const double others =
        (problem_.a.type == DType::i8 ? products : 0) +
        (converts ? width * decode_ops(problem_.b.type, lies_along_k(problem_.b), isa_) : 0);
    parts_.arithmetic += steps * std::max({products / kProductsPerCycle,
                                           (products + others) / kMixedOpsPerCycle, kFmaLatency});
    parts_.shared_memory += steps * (height + width) / kLoadsPerCycle;
  }

  void add_dot_passes(int height, double passes) {
    const double width = dot_tile_columns(isa_, problem_.b.type, height);
    const double tiles = passes * real(columns_) / width * words_ / panel_words_;
    const double steps = tiles * panel_words_ / lanes_;
    add_steps(steps, height, width);
    parts_.arithmetic += tiles * (100 + 4 * height * width);
    const double token_bytes = height * panel_words_ * word_;
    // The rows of A come in anew for each block of B, or at every step if they overflow L1, which
    // the hardware partly hides behind narrow vectors.
    const double overflow = isa_.lanes == 16 ? 1 : 0.5;
    const double token_reads = tiles * (fits_l1(token_bytes) ? width / block_columns_ : overflow);
    parts_.cache += fetch(token_reads * token_bytes, real(rows_) * panel_words_ * word_);
    if (rows_ > height)
      parts_.cache +=
          fetch(steps * width * lanes_ * weight_bytes(), 2 * block_columns_ * panel_words_ * weight_bytes());
  }

  void add_outer_passes(int height, double passes) {
    const bool turned = config_.path == Path::turned;
    const double width = outer_tile_vectors(isa_, height);
    const double across = std::ceil(real(turned ? rows_ : columns_) / (width * lanes_));
    const double steps = passes * across * words_;
    const double tiles = steps / block_words_;
    add_steps(steps, height, width);
    parts_.arithmetic += tiles * (10 + height * width);
    // The addresses of more rows no longer fit the general registers.
    if (height > 8) parts_.arithmetic += steps;
    // A tile cannot start without its sums. Only when turned do they lie where nothing prefetches them in
    // time.
    const double sum_bytes = real(rows_) * real(sum_columns()) * word_;
    parts_.arithmetic += (turned ? 3 : 0.4) * fetch(tiles * height * width * vector_bytes_, sum_bytes);

    const double element = config_.path == Path::stream ? weight_bytes() : word_;
    const double block_bytes = (turned ? real(rows_) : 1.25 * block_columns_) * block_words_ * element;
    parts_.cache +=
        fetch(steps * width * lanes_ * element, runs_collide() ? 2 * real(device_.l2_bytes) : block_bytes);
    if (turned) return;
    // The rows of A come in anew for each block of B, and part of the wait shows.
    const double token_bytes = passes * height * words_ * word_ * real(columns_) / block_columns_;
    parts_.arithmetic += fetch(token_bytes, real(rows_) * panel_words_ * word_) / 6;
  }

  [[nodiscard]] std::int64_t sum_columns() const { return problem_.gated() ? columns_ / 2 : columns_; }

  /// Rows of B that lie whole pages apart fall into one set of the cache, which holds about eight of them.
  [[nodiscard]] bool runs_collide() const {
    return config_.path == Path::stream && config_.ks > 8 &&
           bytes_of(problem_.b.type, problem_.b.ld) % 4096 == 0;
  }

  [[nodiscard]] double conversion(DType type, bool along_k, std::int64_t lines, int transposes) const {
    const double load = lanes_ * word_depth_ * bits_of(type) / 8 / l2_bytes_per_cycle(device_);
    const double each = std::max(1.0, (1 + decode_ops(type, along_k, isa_)) / kMixedOpsPerCycle) + load;
    return real(lines) * words_ / lanes_ * (each + transposes * kTransposeCycles);
  }

  void add_conversions() {
    const bool turned = config_.path == Path::turned;
    const bool a_along_k = problem_.a.order == Order::row_major;
    const bool b_along_k = lies_along_k(problem_.b);
    parts_.prepass += conversion(problem_.a.type, a_along_k, rows_, (a_along_k ? 0 : 1) + (turned ? 1 : 0));
    parts_.prepass += real(rows_) * real(bytes_of(problem_.a.type, problem_.k)) / l3_bytes_per_cycle(device_);
    if (config_.path == Path::blocked)
      parts_.prepass += conversion(problem_.b.type, b_along_k, columns_, b_along_k ? 1 : 0);
    if (turned && bytes_of(problem_.b.type, 1) != word_bytes(problem_.a.type))
      parts_.prepass += conversion(problem_.b.type, b_along_k, columns_, 0);
    parts_.arithmetic += kBlockCycles * real(columns_) / block_columns_ * words_ / block_words_;
  }

  /// The hardware's prefetcher is the faster one, but needs longer runs to get going than ours.
  void add_memory() {
    double run = block_words_ * weight_bytes();
    if (problem_.b.order == Order::row_major) {
      run = real(sum_columns()) * weight_bytes() / word_depth_;
    } else if (!lies_along_k(problem_.b)) {
      run *= kGroup;
    } else if (block_words_ >= words_) {
      run *= std::max(1.0, block_columns_ / 4);
    }
    // It also follows only so many runs at once.
    const double crowding = config_.ks > 8 ? 1.3 : 1;
    const double slowdown = prefetches(problem_, config_, rows_) ? 1.5 + 192 / run : crowding + 2048 / run;
    parts_.memory = real(columns_) * words_ * weight_bytes() / memory_rate_ * slowdown;
    // Lines that arrive take the caches' ports from the arithmetic, however early they were asked for.
    parts_.arithmetic += real(columns_) * words_ * weight_bytes() / l2_bytes_per_cycle(device_);
  }

  void add_epilogue() {
    const bool vectorised = is_f32_or_16bit(problem_.d.type);
    const double ops = problem_.epilogue.activation == Activation::none ? 12 : 40;
    const double transposing = config_.path == Path::turned ? 3 * kTransposeCycles / lanes_ : 0;
    const double each = (vectorised ? ops / kMixedOpsPerCycle / lanes_ : 20) + transposing;
    parts_.output = real(rows_) * real(columns_) * (each + bits_of(problem_.d.type) / 8.0 / memory_rate_);
  }

  const Problem& problem_;
  const Device& device_;
  const InstructionSet& isa_;
  const Config& config_;
  std::int64_t rows_;
  std::int64_t columns_;
  double word_;
  double lanes_;
  double vector_bytes_;
  double word_depth_;
  double words_;
  double panel_words_;
  double block_words_;
  double block_columns_;
  double memory_rate_;  ///< Bytes a cycle.
  TimeParts parts_;
};

double tflops_of(double cores, double clock_ghz, const InstructionSet& isa) {
  return cores * clock_ghz * kProductsPerCycle * isa.lanes * (isa.has_fma ? 2 : 1) / 1e3;
}

double amx_tflops_of(double cores, double clock_ghz) {
  return cores * clock_ghz * 2 * kAmxProductsPerCycle / 1e3;
}

/// Physical cores, as the device's rate implies. Threads beyond them share their arithmetic units.
double cores_of(const Device& device) {
  const auto* best = std::ranges::find(kInstructionSets, device.arch, &InstructionSet::name);
  return best == kInstructionSets.end() ? device.compute_units
                                        : device.tflops_f32 / tflops_of(1, device.clock_ghz, *best);
}

}  // namespace

std::int64_t usable_l2_bytes(const Device& device) { return device.l2_bytes / (has_far_l3(device) ? 2 : 1); }

double memory_bytes_per_cycle(const Device& device, int threads) {
  return std::min(kCoreGbps, device.memory_gbps / threads) / device.clock_ghz;
}

void estimate_rates(Device& device, const InstructionSet& best, int cores) {
  device.arch = best.name;
  // Cores add bandwidth until the memory channels are busy, and larger processors have more of those.
  device.memory_gbps = kCoreGbps * std::min<double>(cores, 1.5 * std::sqrt(cores));
  device.tflops_f32 = tflops_of(cores, device.clock_ghz, best);
  device.tflops_f64 = best.lanes > 1 ? device.tflops_f32 / 2 : device.tflops_f32;
  device.tflops_16bit = device.tflops_f32;
  device.tflops_8bit =
      best.lanes > 1 ? device.tflops_f32 * kMixedOpsPerCycle / kProductsPerCycle : device.tflops_f32;
  if (best.has_bf16_dots) device.tflops_16bit = 2 * device.tflops_f32;
  if (best.has_int8_dots) device.tflops_8bit = 4 * device.tflops_f32;
  if (!best.has_amx) return;
  device.tflops_16bit = amx_tflops_of(cores, device.clock_ghz);
  device.tflops_8bit = 2 * device.tflops_16bit;
}

Prediction predict(const Problem& problem, const Device& device, const InstructionSet& isa,
                   const Config& config) {
  if (problem.empty()) return {{.launch = kLaunchUs}, kLaunchUs};
  const Grid grid = make_grid(problem, config, device.compute_units);
  const double waves =
      std::ceil(real(problem.batch) * real(grid.rows.parts) * real(grid.columns.parts) / grid.threads);
  const double us_per_cycle = waves / (device.clock_ghz * 1e3);
  const double crowding = std::max(1.0, grid.threads / cores_of(device));
  TimeParts parts = uses_squares(config.path) ? square_tile_cycles(problem, device, config, grid)
                                              : TileCost(problem, device, isa, config, grid).parts();
  for (double* part : {&parts.arithmetic, &parts.shared_memory, &parts.cache, &parts.prepass, &parts.output})
    *part *= crowding * us_per_cycle;
  parts.memory *= us_per_cycle;
  parts.launch = kLaunchUs + kForkUs * std::log2(grid.threads);
  // Work that goes on at the same time still gets in each other's way, the more so the closer it is in
  // length.
  const double core = std::max(parts.arithmetic, parts.shared_memory);
  const double overlapped = std::sqrt(core * core + parts.cache * parts.cache + parts.memory * parts.memory);
  return {parts, parts.launch + parts.prepass + overlapped + parts.output};
}

double least_us(const Problem& problem, const Device& device, const InstructionSet& isa) {
  const double products = real(problem.m) * real(problem.n) * real(problem.k) * real(problem.batch);
  const double word_depth =
      (problem.a.type == DType::i8 ? 2 : 1) * (has_path(isa, Path::vnni, problem.a.type) ? 2 : 1);
  const double tflops = isa.has_amx ? amx_tflops_of(device.compute_units, device.clock_ghz)
                                    : tflops_of(device.compute_units, device.clock_ghz, isa);
  return 2 * products / word_depth / tflops / 1e6;
}

}  // namespace gemmsmith::cpu

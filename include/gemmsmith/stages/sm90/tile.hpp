// What a Hopper kernel fixes when it is compiled, what it leaves to the launch, and the memory they need.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "gemmsmith/stages/common/portable.hpp"
#include "gemmsmith/stages/sm90/math.hpp"

namespace gemmsmith::stages {

/// Panels whose block scales travel together: 16 bytes of each token's, the least that TMA takes.
inline constexpr int kSlotPanels = 4;
/// A panel of C has this many of its columns.
inline constexpr int kAddendLines = kPanelBytes / 2;
inline constexpr int kMaxStages = 24;
inline constexpr int kMaxClusterBlocks = 8;

/// One block's share of D: `m` tokens by `n` lines of weights. wgmma takes 64 "rows" at a time and any
/// multiple of 8 "columns", so a tile with few tokens is `swapped`: its rows are the weights.
struct Tile {
  Math math = Math::half;
  int m = 128;
  int n = 128;
  int warpgroups = 2;  ///< These multiply, and one more loads.
  bool swapped = false;
  bool f16_tokens = false;  ///< A dequantising loop is built for one type, since both would not fit.
  /// Its jobs come from groups of rows, so each has its own number of tokens, and threads gather those.
  bool grouped = false;
  int width_step =
      0;  ///< Unless it is 0, a swapped tile multiplies only the multiple of this that a job needs.
  int narrowings = 0;  ///< Its kernel has loops for this many narrower tiles, each with 8 columns less.
  int trim = 0;        ///< It is such a tile, and its kernel is built for this many more columns.

  [[nodiscard]] constexpr Tile trimmed_to(int columns_less) const {
    Tile other = *this;
    (swapped ? other.m : other.n) += trim - columns_less;
    other.trim = columns_less;
    return other;
  }
  /// Registers are laid out for this tile.
  [[nodiscard]] constexpr Tile built() const { return trimmed_to(0); }
  [[nodiscard]] constexpr int built_columns() const { return columns() + trim; }

  [[nodiscard]] constexpr LoopTraits loop() const { return traits_of(math); }
  [[nodiscard]] constexpr int rows() const { return swapped ? n : m; }
  [[nodiscard]] constexpr int columns() const { return swapped ? m : n; }
  /// Each warpgroup holds this many runs of 64 rows.
  [[nodiscard]] constexpr int slabs() const { return rows() / (64 * warpgroups); }
  [[nodiscard]] constexpr int warps() const { return 4 * warpgroups; }
  [[nodiscard]] constexpr int threads() const { return 128 * (warpgroups + 1); }
  [[nodiscard]] constexpr int sums_per_thread() const { return slabs() * built_columns() / 2; }
  [[nodiscard]] constexpr int sum_bytes_per_warp() const { return sums_per_thread() * 32 * 4; }
  [[nodiscard]] constexpr int panel_k() const { return loop().panel_k; }
  [[nodiscard]] constexpr int weight_line_bytes() const { return loop().weight_line_bytes; }
  [[nodiscard]] constexpr int token_panels() const { return loop().token_panels; }
  [[nodiscard]] constexpr int panel_bytes() const {
    return n * weight_line_bytes() + m * token_panels() * kPanelBytes;
  }

  /// Small panels share a stage and its barriers. Large ones gain nothing, and their loop is shorter without.
  [[nodiscard]] constexpr int most_panels() const { return built().panel_bytes() >= 24 * 1024 ? 1 : 8; }

  /// The main loop keeps this many values in each thread's registers.
  [[nodiscard]] constexpr int live_values() const {
    if (math == Math::w4a8) return sums_per_thread() + std::min(columns(), 128) / 2 + 16;
    if (loop().dequantizes) return sums_per_thread() + 32;
    return sums_per_thread() + (loop().promotes ? columns() / 2 : 0);
  }
  /// With two, the next launch can start beside this one and fetch its weights early.
  [[nodiscard]] constexpr int blocks_per_sm() const {
    if (grouped) return warpgroups > 1 ? 1 : (live_values() <= 40 ? 3 : 2);
    return (warpgroups == 1 ? built_columns() <= 192 && live_values() <= 128 : live_values() <= 48) ? 2 : 1;
  }
  [[nodiscard]] constexpr int launch_registers() const {
    return std::min(168, 65536 / (threads() * blocks_per_sm()) / 8 * 8);
  }
  [[nodiscard]] constexpr int producer_registers() const {
    if (grouped) return blocks_per_sm() == 3 ? 48 : 56;
    if (warpgroups == 2 && blocks_per_sm() == 2) return 32;
    if (loop().converts_scales && sums_per_thread() <= 96 && warpgroups < 3) return 56;
    return sums_per_thread() > 96 && !swapped ? 24 : 40;
  }
  [[nodiscard]] constexpr int consumer_registers() const {
    return std::min(240, (launch_registers() * (warpgroups + 1) - producer_registers()) / warpgroups / 8 * 8);
  }

  /// The epilogue takes a warp's 16 rows through windows this many columns wide. Where that does not divide
  /// the tile, the last window overlaps its neighbour.
  [[nodiscard]] constexpr int window() const {
    const bool short_of_registers = consumer_registers() < 160 && built_columns() > 48;
    const bool in_thirds = built_columns() % 96 == 0 && (grouped || built_columns() == 96);
    return std::min(built_columns(), swapped || short_of_registers || in_thirds ? 32 : 64);
  }
  [[nodiscard]] constexpr int windows_per_slab() const { return ceil_div(built_columns(), window()); }
  [[nodiscard]] constexpr int window_bytes() const { return 16 * window() * 2; }
  /// A few tokens go straight from registers to D.
  [[nodiscard]] constexpr bool stages_output() const { return !swapped || built_columns() > 32; }
  /// A thread has room to keep this many finished windows while it multiplies the next tile.
  [[nodiscard]] constexpr int held_windows() const {
    if (loop().promotes || loop().dequantizes || grouped || blocks_per_sm() > 1 || sums_per_thread() > 128)
      return 0;
    constexpr int kWorkingRegisters = 64;
    const int room = consumer_registers() - sums_per_thread() - kWorkingRegisters;
    return std::clamp(room / (window() / 4), 0, slabs() * windows_per_slab());
  }
  /// SwiGLU needs gate and up in one thread: in two slabs, or in two halves of the columns.
  [[nodiscard]] constexpr bool can_gate() const {
    if (swapped) return slabs() == 2;
    if (trim != 0) return false;
    // Windows that overlap need registers which the other tiles lack.
    const bool may_overlap = slabs() == 1 && !loop().integer_sums && n % 16 == 0 && n / 2 > window();
    return n / 2 % window() == 0 || may_overlap;
  }

  [[nodiscard]] constexpr int addend_panels() const { return ceil_div(built().n, kAddendLines); }

  /// This many lines of weights always lie within one block of scales.
  [[nodiscard]] constexpr int scale_granule() const { return std::gcd(grouped ? n / 2 : n, 64); }
  [[nodiscard]] constexpr int scale_granules() const { return n / scale_granule(); }
  /// A slot holds the scales that travel with one panel of weights, or else four panels' block scales.
  [[nodiscard]] constexpr int scale_slot_bytes() const {
    if (loop().line_scale_bytes != 0) return loop().line_scale_bytes * n;
    return 4 * kSlotPanels * (m + round_up(scale_granules(), 8));
  }
  /// This many threads bring a stage's scales, where those travel with the weights.
  [[nodiscard]] constexpr int line_scale_threads() const {
    if (loop().line_scale_bytes == 0) return 0;
    return loop().converts_scales && !grouped ? 64 : 32;
  }
  /// Fewer tokens' scales are copied word by word, which starts sooner.
  [[nodiscard]] constexpr bool takes_scale_boxes() const { return loop().promotes && !swapped && m > 64; }

  bool operator==(const Tile&) const = default;
};

/// The choices that are made at run time.
struct Tuning {
  int stages = 4;
  int panels = 1;     ///< Each stage holds this many.
  int cluster_m = 1;  ///< This many blocks share their weights by multicast.
  int cluster_n = 1;  ///< This many share their tokens.
  int cluster_k = 1;  ///< This many split K and add up in each other's shared memory.
  int split_k = 1;    ///< This many workers split K and add up in the workspace.
  int stream_k = 0;   ///< This many waves, counted from the ragged one, share their K steps out evenly.
  int residents = 1;  ///< This many blocks work on one multiprocessor.
  int group = 8;      ///< See Schedule.
  bool along_m = false;
  int prefetch = 0;          ///< This many steps of weights are drawn into L2 while the previous kernel ends.
  int lead = 0;              ///< The next kernel may start this many steps before the last load.
  bool evict_first = false;  ///< Weights leave L2 first.
  bool serial = false;       ///< It turns dependent launch off.

  [[nodiscard]] constexpr int sharing_blocks() const { return cluster_m * cluster_n; }
  [[nodiscard]] constexpr int cluster_blocks() const { return sharing_blocks() * cluster_k; }
};

/// Offsets into a block's shared memory. Barriers come first, then the epilogue's terms.
struct SharedLayout {
  static constexpr std::uint32_t kTerms = 512;
  std::uint32_t pipeline = 0;  ///< The pipeline has all its panels of weights first,
  std::uint32_t tokens = 0;    ///< and then those of tokens.
  std::uint32_t windows = 0;   ///< Finished outputs wait here on their way to D.
  std::uint32_t exchange = 0;  ///< The cluster's partial sums land here, or in the pipeline if room is short.
  std::uint32_t scales = 0;    ///< The slots come first. With block scales, two barriers for each follow.
  std::uint32_t scale_slots = 0;
  std::uint32_t bytes = 0;
};

/// A grouped kernel keeps its list of jobs in this many bytes, just before the pipeline.
inline constexpr int kJobListBytes = 544;

constexpr int pipeline_offset(const Tile& tile) {
  const int terms = 4 * tile.built().m + 8 * tile.built().n;
  return round_up<int>(SharedLayout::kTerms + terms + (tile.grouped ? kJobListBytes : 0), 1024);
}

constexpr int exchange_bytes(const Tile& tile, const Tuning& tuning) {
  return ceil_div(tile.warps(), tuning.cluster_k) * (tuning.cluster_k - 1) * tile.sum_bytes_per_warp();
}

/// The exchange gets room of its own if `budget` allows. If the least that the kernel needs does not fit,
/// `bytes` exceeds the budget.
constexpr SharedLayout shared_layout(const Tile& tile, const Tuning& tuning, bool block_scaled, int budget) {
  const int pipeline = pipeline_offset(tile);
  const int stage_bytes = tuning.panels * tile.panel_bytes();
  const int places = tuning.stages * tuning.panels;
  int scale_slots = tile.loop().line_scale_bytes != 0 ? places : 0;
  if (block_scaled) scale_slots = std::min(ceil_div(places, kSlotPanels) + 1, kMaxStages);
  const int scale_bytes = scale_slots * (tile.scale_slot_bytes() + (block_scaled ? 16 : 0));
  const int window_set = tile.stages_output() ? tile.warps() * tile.window_bytes() : 0;
  const int exchange = exchange_bytes(tile, tuning);

  const int pipeline_end = pipeline + std::max(tuning.stages * stage_bytes, exchange);
  const bool exchange_apart = pipeline_end + scale_bytes + window_set + exchange <= budget;
  const int rest = scale_bytes + (exchange_apart ? exchange : 0);
  const int windows_end = pipeline_end + window_set;
  const auto offset = [](int bytes) { return static_cast<std::uint32_t>(bytes); };
  return {.pipeline = offset(pipeline),
          .tokens = offset(pipeline + tuning.stages * tuning.panels * tile.n * tile.weight_line_bytes()),
          .windows = offset(pipeline_end),
          .exchange = offset(exchange_apart ? windows_end : pipeline),
          .scales = offset(windows_end + rest - scale_bytes),
          .scale_slots = offset(scale_slots),
          .bytes = offset(windows_end + rest)};
}

/// A kernel that fits half a multiprocessor keeps to that half. The driver reserves 1 KB for each block.
constexpr SharedLayout fit_shared_layout(const Tile& tile, const Tuning& tuning, bool block_scaled,
                                         int block_limit) {
  const int half = (block_limit - 1024) / 2;
  const SharedLayout layout = shared_layout(tile, tuning, block_scaled, half);
  if (tile.blocks_per_sm() == 2 && static_cast<int>(layout.bytes) <= half) return layout;
  return shared_layout(tile, tuning, block_scaled, block_limit);
}

}  // namespace gemmsmith::stages

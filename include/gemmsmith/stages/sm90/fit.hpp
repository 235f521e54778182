// Host side: whether a Tile and a Tuning can run a problem, and the schedule that they give it.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "gemmsmith/features.hpp"
#include "gemmsmith/stages/common/schedule.hpp"
#include "gemmsmith/stages/common/workspace.hpp"
#include "gemmsmith/stages/sm90/params.hpp"

namespace gemmsmith::stages {

/// TMA takes pointers and strides that are multiples of 16 bytes, and strides below 2^40.
constexpr bool tma_can_address(const Matrix& matrix, std::int64_t batch) {
  const auto fits = [&](std::int64_t stride) {
    return stride < (std::int64_t{1} << 38) && stride * bits_of(matrix.type) % 128 == 0;
  };
  if (matrix.order == Order::packed) return matrix.alignment == 16;
  return matrix.alignment == 16 && fits(matrix.ld) && (batch == 1 || fits(matrix.batch_stride));
}

/// Whether the rows of D start and end on 16 bytes.
constexpr bool has_aligned_rows(const Problem& problem) {
  return tma_can_address(problem.d, problem.batch) &&
         problem.output_columns() * bits_of(problem.d.type) % 128 == 0;
}

constexpr OutputPath output_path(const Problem& problem, const Tile& tile) {
  const bool octets = tile.stages_output() && is_16bit(problem.d.type) && has_aligned_rows(problem) &&
                      problem.d.ld <= INT32_MAX;
  return octets ? OutputPath::octets : OutputPath::elements;
}

/// Whether an input's lines are contiguous instead of K.
constexpr bool tokens_transposed(const Problem& problem) { return problem.a.order == Order::col_major; }
constexpr bool weights_transposed(const Problem& problem) { return problem.b.order == Order::row_major; }

constexpr bool scales_have_short_offsets(const Problem& problem) {
  const std::int64_t runs = problem.b_scales.order == Order::row_major ? problem.n : problem.k / 16 + 1;
  return problem.b_scales.ld < (1 << 30) / std::max<std::int64_t>(runs, 1);
}

/// What the tiles support between them. `why_not` rules out some combinations.
inline constexpr Features kTileFeatures =
    with_weight_only(kDenseProduct.with(Feature::residual))
        .without(DType::f64, DType::f32, DType::e4m3_fnuz, DType::e5m2_fnuz);

/// Null if this main loop and the epilogue can take the problem as it lies in memory, else the reason.
constexpr const char* why_not(const Problem& problem, Math math) {
  const DType d = problem.d.type;
  const Epilogue& epilogue = problem.epilogue;
  const LoopTraits loop = traits_of(math);
  if (!multiplies(math, problem)) return "it multiplies other types";
  if (loop.narrow_sums && (block_scaled(problem) || !problem.numerics.fast_accum)) {
    return "it does not promote its sums";
  }
  if (problem.k == 0 || std::max({problem.m, problem.n, problem.k, problem.batch}) >= (1 << 30)) {
    return "it takes sizes from 1 to 2^30";
  }
  if (std::max(problem.a_scales.ld, problem.b_scales.ld) > INT32_MAX)
    return "its scales' rows must be shorter than 2^31";
  if (loop.converts_scales && !scales_have_short_offsets(problem))
    return "its scales must span less than 2^31";
  if (!tma_can_address(problem.a, problem.batch) || !tma_can_address(problem.b, problem.batch)) {
    return "its inputs must be aligned to 16 bytes";
  }
  if (!loop.transposes && (tokens_transposed(problem) || weights_transposed(problem))) {
    return "its inputs must be contiguous along K";
  }
  const bool bare = !epilogue.reads_c && !epilogue.has_bias && !epilogue.scales_d &&
                    epilogue.activation == Activation::none && problem.a_scales.kind == Scaling::none &&
                    problem.b_scales.kind == Scaling::none;
  if (!is_f32_or_16bit(d) && !(is_ocp_fp8(d) && loop.writes_fp8) &&
      !(d == DType::i32 && loop.integer_sums && bare)) {
    return "it cannot write this type";
  }
  if (epilogue.has_bias && !is_f32_or_16bit(epilogue.bias_type)) return "it cannot read this type of bias";
  if (epilogue.reads_c && (!is_f32_or_16bit(problem.c.type) || (problem.gated() && !problem.adds_c_last())))
    return "it cannot read this C";
  return nullptr;
}

/// Whether C can come through the pipeline, and be added to all the sums before the first window.
constexpr bool adds_c_at_once(const Problem& problem) {
  return problem.epilogue.reads_c && is_16bit(problem.c.type) && !problem.gated() && !problem.adds_c_last() &&
         tma_can_address(problem.c, problem.batch);
}

/// The pipeline must hold all of it, and partial sums that land in the pipeline must stop short of its
/// tokens, where C waits.
constexpr bool adds_c_at_once(const Problem& problem, const Tile& tile, const Tuning& tuning,
                              const SharedLayout& shared) {
  return adds_c_at_once(problem) &&
         tile.addend_panels() <= tuning.stages * tuning.panels * tile.token_panels() &&
         (shared.exchange != shared.pipeline ||
          shared.exchange + exchange_bytes(tile, tuning) <= shared.tokens);
}

/// Otherwise C is read window by window. It may be D, so no window may overlap one that has been written.
constexpr bool can_read_c(const Problem& problem, const Tile& tile, bool at_once) {
  const int columns = tile.built_columns() / (problem.gated() && !tile.swapped ? 2 : 1);
  return !problem.epilogue.reads_c || at_once || columns % tile.window() == 0;
}

constexpr const char* why_not(const Problem& problem, const Tile& tile) {
  if (tile.trim != 0 && (tokens_transposed(problem) || weights_transposed(problem)))
    return "its inputs must be contiguous along K";
  if ((tokens_transposed(problem) && tile.m % 64 != 0) || (weights_transposed(problem) && tile.n % 64 != 0)) {
    return "a transposed input needs a tile side that is a multiple of 64";
  }
  const bool halves_a_granule = block_scaled(problem) && tile.n / 2 % tile.scale_granule() != 0;
  if (problem.gated() &&
      (!tile.can_gate() || halves_a_granule || (weights_transposed(problem) && tile.n % 128 != 0)))
    return "its tile cannot pair gate and up";
  if (problem.gated() && block_scaled(problem) && problem.n / 2 % tile.scale_granule() != 0) {
    return "the up projection must start at a multiple of 64";
  }
  if (problem.gated() && weights_transposed(problem) && problem.n / 2 % 8 != 0) {
    return "the up projection must be aligned to 16 bytes";
  }
  if (!can_read_c(problem, tile, adds_c_at_once(problem))) return "its tile cannot read C";
  return nullptr;
}

/// Whether one box brings a whole stage of an input. Each takes a loader 100 clocks to start, so that is
/// worth a few lines of zeros.
constexpr bool takes_one_box(const Problem& problem, const Tile& tile, const Tuning& tuning, bool weights) {
  const bool is_divided = weights ? weights_transposed(problem) || problem.gated() || tuning.cluster_m > 1
                                  : tokens_transposed(problem) || tuning.cluster_n > 1;
  const std::int64_t extent = weights ? problem.n : problem.m;
  const bool whole_panels = weights ? problem.b.order == Order::packed || problem.k % tile.panel_k() == 0
                                    : problem.k % (tile.panel_k() / tile.token_panels()) == 0;
  return !is_divided && whole_panels &&
         round_up<std::int64_t>(extent, weights ? tile.n : tile.m) - extent < 8;
}

/// Whether TMA brings the tokens' block scales, provided that their address is a multiple of 16 too.
constexpr bool takes_scale_boxes(const Problem& problem, const Tile& tile) {
  const Scales& scales = problem.a_scales;
  return block_scaled(problem) && tile.takes_scale_boxes() &&
         tma_can_address({.type = DType::f32, .ld = scales.ld, .batch_stride = scales.batch_stride},
                         problem.batch);
}

/// Tiles and K steps, without workers yet.
constexpr Schedule tile_problem(const Problem& problem, const Tile& tile, const Tuning& tuning) {
  const auto count = [](std::int64_t extent, std::int64_t step) {
    return static_cast<std::uint32_t>(ceil_div(extent, step));
  };
  return {.tiles_m = count(problem.m, std::int64_t{tile.m} * tuning.cluster_m),
          .tiles_n = count(problem.n, std::int64_t{tile.n} * tuning.cluster_n),
          .batches = static_cast<std::uint32_t>(problem.batch),
          .k_steps = count(problem.k, std::int64_t{tile.panel_k()} * tuning.panels),
          .group = static_cast<std::uint32_t>(tuning.group),
          .along_n = !tuning.along_m};
}

/// `active_clusters` is the number of clusters that the device holds at one block a multiprocessor.
constexpr Schedule with_workers(Schedule schedule, const Tuning& tuning, std::uint32_t active_clusters) {
  const std::uint32_t tiles = schedule.tiles();
  active_clusters *= tuning.residents;
  if (tuning.cluster_k > 1) {
    schedule.workers = tiles;
  } else if (tuning.split_k > 1) {
    schedule.shared_tiles = tiles;
    schedule.workers = schedule.sharers = tiles * std::min<std::uint32_t>(tuning.split_k, schedule.k_steps);
  } else if (tuning.stream_k > 0 && tiles % active_clusters != 0) {
    // Below a few steps, a part costs more to add up than it saves.
    constexpr std::uint32_t kLeastSteps = 2;
    schedule.shared_tiles =
        std::min(tiles, tiles % active_clusters + (tuning.stream_k - 1) * active_clusters);
    schedule.sharers =
        std::min(active_clusters, std::max(schedule.shared_tiles, schedule.shared_steps() / kLeastSteps));
    schedule.workers = schedule.shared_tiles < tiles ? active_clusters : schedule.sharers;
  } else {
    schedule.workers = ceil_div(tiles, ceil_div(tiles, active_clusters));
  }
  return schedule;
}

constexpr Schedule make_schedule(const Problem& problem, const Tile& tile, const Tuning& tuning,
                                 std::uint32_t active_clusters) {
  return with_workers(tile_problem(problem, tile, tuning), tuning, active_clusters);
}

/// Each warp of each shared tile has a counter.
constexpr std::int64_t workspace_bytes(const Schedule& schedule, const Tile& tile, const Tuning& tuning) {
  if (schedule.shared_tiles == 0) return 0;
  return kCounterBytes +
         std::int64_t{schedule.slots()} * tuning.sharing_blocks() * tile.warps() * tile.sum_bytes_per_warp();
}

constexpr const char* why_not(const Problem& problem, const Tile& tile, const Tuning& tuning,
                              int shared_limit) {
  const auto within = [](int value, int least, int most) { return least <= value && value <= most; };
  if (!within(tuning.stages, 2, kMaxStages) || !within(tuning.panels, 1, tile.most_panels()) ||
      !std::has_single_bit(static_cast<unsigned>(tuning.panels)) ||
      !within(tuning.residents, 1, tile.blocks_per_sm()) || !within(tuning.group, 1, 1024) ||
      !within(tuning.split_k, 1, 64) || !within(tuning.stream_k, 0, 2) || !within(tuning.prefetch, 0, 256) ||
      !within(tuning.lead, 0, 1 << 20) || !within(tuning.cluster_m, 1, 8) ||
      !within(tuning.cluster_n, 1, 8) || !within(tuning.cluster_k, 1, 8) ||
      tuning.cluster_blocks() > kMaxClusterBlocks) {
    return "a knob is out of range";
  }
  if (tile.loop().dequantizes && tuning.stages < 3) return "its loop reads ahead, so it needs three stages";
  const auto divides = [](int lines, int sharers) {
    return std::has_single_bit(static_cast<unsigned>(sharers)) && lines >= 8 * sharers;
  };
  if (!divides(tile.n, tuning.cluster_m) || !divides(tile.m, tuning.cluster_n)) {
    return "the cluster must divide the tile into parts of at least 8 lines, by a power of two";
  }
  const int splits = int{tuning.cluster_k > 1} + int{tuning.split_k > 1} + int{tuning.stream_k > 0};
  if (splits > 1) return "K can be split in one way only";
  if (splits > 0 && problem.numerics.batch_invariant) return "a split of K is not batch invariant";
  const SharedLayout shared = fit_shared_layout(tile, tuning, block_scaled(problem), shared_limit);
  if (static_cast<int>(shared.bytes) > shared_limit) return "its stages do not fit shared memory";
  if (!can_read_c(problem, tile, adds_c_at_once(problem, tile, tuning, shared)))
    return "its partial sums leave no room for C";
  const Schedule schedule = tile_problem(problem, tile, tuning);
  if (!schedule.valid() || schedule.tiles() > (1U << 24)) return "the problem has too many tiles";
  if (schedule.k_steps < static_cast<std::uint32_t>(tuning.cluster_k)) return "K is too short to split";
  if (tuning.split_k > 1 &&
      std::int64_t{schedule.tiles()} * tuning.sharing_blocks() * tile.warps() * 4 > kCounterBytes) {
    return "the problem has too many tiles to split them all";
  }
  return nullptr;
}

}  // namespace gemmsmith::stages

// The generic kernel: a ring of K steps in shared memory, sums in registers, then the formula.
#pragma once

#include "backends/cuda/generic/warp_sums.cuh"

namespace gemmsmith::cuda::generic {

/// Padded, so that the rows of a fragment fall in different banks.
template <Tile kTile>
constexpr int kSumPitch = kTile.n + 8;

GEMMSMITH_DEVICE float block_scale(const Input& input, const TileLines& lines, int row, int lines_per_scale,
                                   std::int64_t block) {
  const stages::InputView& scales = input.block_scales;
  if (lines.left(row) <= 0) return 0;
  return static_cast<const float*>(scales.data)[scales.index(
      lines.batch, input.source.scale_lines(lines.line(row)) / lines_per_scale, block)];
}

/// Leaves the sums of the work's K steps in shared memory.
template <Arithmetic kArithmetic, Tile kTile>
GEMMSMITH_DEVICE void accumulate(const Params& params, const stages::Work& work, const TileLines& a_lines,
                                 const TileLines& b_lines, Chunk* shared) {
  constexpr DType kType = operand_type(kArithmetic);
  constexpr int kAhead = kTile.stages - 1;
  constexpr int kOffsetOfB = kTile.m * kStepChunks;
  const auto stage = [shared](std::uint32_t turn) {
    return shared + turn % kTile.stages * kTile.stage_chunks();
  };
  const std::uint32_t steps = work.k_end - work.k_begin;
  const bool b_transposed = params.b.route == Route::transposed;

  WarpSums<kArithmetic, kTile> total;
  [[maybe_unused]] WarpSums<kArithmetic, kTile> block;
#pragma unroll 1
  for (std::uint32_t turn = 0; turn < steps + kAhead; ++turn) {
    await_copies<kAhead - 1>();
    __syncthreads();
    if (turn < steps) {
      const std::int64_t depth = std::int64_t{work.k_begin + turn} * step_length(kArithmetic);
      load_step<kType, kTile.m, kTile.threads()>(stage(turn), params.a, a_lines, depth);
      load_step<kType, kTile.n, kTile.threads()>(stage(turn) + kOffsetOfB, params.b, b_lines, depth);
    }
    commit_copies();
    if (turn < kAhead) continue;

    const Chunk* const ready = stage(turn - kAhead);
    if constexpr (kArithmetic == Arithmetic::f16_blocks) {
      constexpr int kBlock = scale_block_k(Scaling::block);
      constexpr int kStepsPerBlock = kBlock / step_length(kArithmetic);
      const std::uint32_t step = work.k_begin + turn - kAhead;
      block.multiply(ready, ready + kOffsetOfB, false);
      if ((step + 1) % kStepsPerBlock != 0 && step + 1 != work.k_end) continue;
      total.promote(
          block, [&](int row) { return block_scale(params.a, a_lines, row, 1, step / kStepsPerBlock); },
          [&](int row) { return block_scale(params.b, b_lines, row, kBlock, step / kStepsPerBlock); });
    } else {
      total.multiply(ready, ready + kOffsetOfB, b_transposed);
    }
  }
  __syncthreads();
  total.write(reinterpret_cast<SumOf<kArithmetic>*>(shared), kSumPitch<kTile>);
  __syncthreads();
}

/// Nobody waits: every part of a tile leaves its sums in the workspace, and the last to arrive adds them up
/// in the order of K. Returns whether that is this block.
template <Tile kTile, typename Sum>
GEMMSMITH_DEVICE bool merge_parts(const Params& params, const stages::Work& work, int rows, Sum* sums) {
  constexpr std::int64_t kSlotSums = kTile.m * kTile.n;
  Sum* const slots = static_cast<Sum*>(params.partial_sums) + work.slot * kSlotSums;
  const auto in_tile = [sums](int i) -> Sum& { return sums[i / kTile.n * kSumPitch<kTile> + i % kTile.n]; };
#pragma unroll 1
  for (int i = threadIdx.x; i < rows * kTile.n; i += kTile.threads())
    slots[work.part * kSlotSums + i] = in_tile(i);
  __threadfence();
  __syncthreads();
  // The counter wraps to zero at the last arrival.
  const std::uint32_t last = work.parts - 1;
  if (!__syncthreads_or(threadIdx.x == 0 && atomicInc(params.arrivals + work.tile, last) == last))
    return false;
  __threadfence();
#pragma unroll 1
  for (int i = threadIdx.x; i < rows * kTile.n; i += kTile.threads()) {
    Sum sum = 0;
#pragma unroll 4
    for (std::uint32_t part = 0; part < work.parts; ++part) sum += __ldcg(slots + part * kSlotSums + i);
    in_tile(i) = sum;
  }
  __syncthreads();
  return true;
}

/// A thread keeps to one column, so that a warp writes adjacent elements.
template <Tile kTile, typename Real, typename Sum>
GEMMSMITH_DEVICE void finish(const stages::Formula<Real>& formula, std::int64_t first_row, int rows,
                             const TileLines& columns, const Sum* sums) {
  const int column = threadIdx.x % columns.span;
  if (columns.left(column) <= 0) return;
#pragma unroll 1
  for (int row = threadIdx.x / columns.span; row < rows; row += kTile.threads() / columns.span) {
    const Sum* const sum = sums + row * kSumPitch<kTile> + column;
    formula.store(columns.batch, first_row + row, columns.first + column, static_cast<Real>(*sum),
                  static_cast<Real>(formula.gated() ? sum[kTile.n / 2] : 0));
  }
}

template <Arithmetic kArithmetic, Tile kTile>
GEMMSMITH_DEVICE void run_block(const Params& params, Chunk* shared) {
  using Sum = SumOf<kArithmetic>;
  static_assert(sizeof(Sum) == sum_bytes(kArithmetic));
  static_assert(kTile.m * kSumPitch<kTile> * sizeof(Sum) <= kTile.shared_bytes());
  Sum* const sums = reinterpret_cast<Sum*>(shared);
  const stages::OutputView& d = params.formula.d;
  const int span = params.formula.gated() ? kTile.n / 2 : kTile.n;

  for (stages::WorkQueue queue(params.schedule, blockIdx.x); !queue.empty();) {
    const stages::Work work = queue.pop();
    TileLines a_lines{work.batch, std::int64_t{work.tile_m} * kTile.m, d.rows, kTile.m};
    if (params.row_tiles.count != nullptr) {
      const std::uint32_t count = *params.row_tiles.count;
      if (experts::is_past_last_band(params.schedule, work.tile_m, count)) return;
      if (work.tile_m >= count) continue;
      const experts::RowRun run = params.row_tiles.runs[work.tile_m];
      a_lines = {run.group, run.first, run.first + run.rows, kTile.m};
    }
    const TileLines b_lines{a_lines.batch, std::int64_t{work.tile_n} * span, d.columns, span};
    accumulate<kArithmetic, kTile>(params, work, a_lines, b_lines, shared);

    const int rows = a_lines.left(0) < kTile.m ? static_cast<int>(a_lines.left(0)) : kTile.m;
    if (work.parts > 1 && !merge_parts<kTile>(params, work, rows, sums)) continue;
    if (kArithmetic == Arithmetic::f64 || (kArithmetic == Arithmetic::i8 && d.type == DType::i32)) {
      finish<kTile>(params.wide_formula, a_lines.first, rows, b_lines, sums);
    } else {
      finish<kTile>(params.formula, a_lines.first, rows, b_lines, sums);
    }
  }
}

}  // namespace gemmsmith::cuda::generic

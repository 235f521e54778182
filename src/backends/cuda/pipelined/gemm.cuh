// The pipelined kernel: for each piece of work, a main loop over the ring of stages, and then the epilogue.
#pragma once

#include "backends/cuda/pipelined/epilogue.cuh"
#include "backends/cuda/pipelined/plain_loop.cuh"
#include "backends/cuda/pipelined/scaled_loop.cuh"

namespace gemmsmith::cuda::pipelined {

/// Calls `visit` with the main loop's form as a constant.
template <Tile T>
GEMMSMITH_DEVICE void with_form(Form form, auto visit) {
  const auto with_tokens = [&]<bool Integers>() {
    if constexpr (T.math == Math::half || T.loop().has_f16_form()) {
      if (form.f16) return visit.template operator()<Form{true, Integers}>();
    }
    visit.template operator()<Form{false, Integers}>();
  };
  if constexpr (T.math == Math::bytes) {
    if (form.integer_weights) return with_tokens.template operator()<true>();
  }
  with_tokens.template operator()<false>();
}

template <Tile T>
GEMMSMITH_DEVICE void accumulate(const Params& params, const Patch& patch, const stages::Work& work,
                                 void* shared, Sums<T>& sums) {
  const auto memory = static_cast<std::uint32_t>(__cvta_generic_to_shared(shared));
  Pipeline<T> pipeline(params, patch, work, memory);
  pipeline.prefetch();
  std::conditional_t<T.is_plain(), PlainLoop<T>, ScaledLoop<T>> loop(params, patch, work.k_begin, memory);
  ptx::wait_for_previous_kernel();
  ptx::let_next_kernel_start();
  // The epilogue of the work before reads the same memory.
  __syncthreads();
  loop.start();
  pipeline.fill();
  Epilogue<T>(params, patch).prefetch();
  with_form<T>(params.form, [&]<Form F>() {
#pragma unroll 1
    do {
      loop.template step<F>(pipeline, sums);
    } while (!pipeline.is_drained());
    loop.template end<F>(sums);
  });
  // The last copies write zeros, which must not land on the sums.
  ptx::wait_for_groups<0>();
}

template <Tile T>
GEMMSMITH_DEVICE void run_block(const Params& params, void* shared) {
  const experts::RowTiles& row_tiles = params.row_tiles;
  if (row_tiles.count != nullptr) ptx::wait_for_previous_kernel();
  for (stages::WorkQueue queue(params.schedule, blockIdx.x); !queue.empty();) {
    const stages::Work work = queue.pop();
    const auto first_token = static_cast<int>(work.tile_m * T.m);
    Patch patch{work.batch,
                {first_token, min(static_cast<int>(params.formula.d.rows) - first_token, T.m)},
                static_cast<int>(work.tile_n)};
    if (row_tiles.count != nullptr) {
      if (experts::is_past_last_band(params.schedule, work.tile_m, *row_tiles.count)) return;
      if (work.tile_m >= *row_tiles.count) continue;
      const experts::RowRun run = row_tiles.runs[work.tile_m];
      patch.batch = run.group;
      patch.tokens = {run.first, run.rows};
    }

    Sums<T> sums = {};
    accumulate<T>(params, patch, work, shared, sums);
#pragma unroll 1
    for (int index = 0; index < T.windows(); ++index) {
      const Window<T> window(shared, index, patch);
      if (index > 0 && window.rows() <= 0) break;
      window.collect(sums);
      if (work.parts == 1 || window.merge(params, work)) Epilogue<T>(params, patch).store(window);
    }
  }
}

}  // namespace gemmsmith::cuda::pipelined

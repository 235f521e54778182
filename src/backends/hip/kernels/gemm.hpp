// The product: take work from the schedule, run a main loop, join the parts of K, store.
#pragma once

#include <type_traits>

#include "backends/hip/kernels/generic.hpp"
#include "backends/hip/kernels/output.hpp"
#include "backends/hip/kernels/tiled.hpp"

namespace gemmsmith::hip {

template <Target kTarget, Instance kInstance>
struct Gemm {
  using Params = GemmParams;
  static constexpr int kThreads = kInstance.threads(kTarget);
  static constexpr int kLdsBytes = kInstance.lds_bytes();

  static void run(const Params& params, Chunk* lds) {
    const std::uint32_t worker = worker_of(block_index(), params.schedule.workers, params.chiplets);
    for (stages::WorkQueue queue(params.schedule, worker); !queue.empty();) {
      const stages::Work work = queue.pop();
      const Params& now = reread(params);
      auto sums = Loop::run(now, work, rows_of(now, work), columns_of(now, work), lds);
      if (work.parts == 1 || merge_parts<kThreads>(reread(params), work, sums, lds)) {
        store(Tile(sums, lds), reread(params), work);
      }
      barrier();
    }
  }

 private:
  static constexpr Arithmetic kArithmetic = kInstance.arithmetic;
  using Loop =
      std::conditional_t<is_tiled(kArithmetic), TiledLoop<kTarget, kInstance>, GenericLoop<kInstance>>;
  using Tile = FinishedTile<typename Loop::Result::Sum, kInstance.n, kThreads>;

  static TileLines rows_of(const Params& params, const stages::Work& work) {
    return {work, work.tile_m, params.formula.d.rows, kInstance.m};
  }
  static TileLines columns_of(const Params& params, const stages::Work& work) {
    return {work, work.tile_n, params.formula.d.columns,
            params.formula.gated() ? kInstance.n / 2 : kInstance.n};
  }

  static void store(const Tile& tile, const Params& params, const stages::Work& work) {
    const TileLines rows = rows_of(params, work);
    const TileLines columns = columns_of(params, work);
    if (kArithmetic == Arithmetic::f64 ||
        (kArithmetic == Arithmetic::i8 && params.formula.d.type == DType::i32)) {
      tile.store(params.wide_formula, rows, columns);
    } else if (is_tiled(kArithmetic) && Tile::is_usual(params.formula, columns)) {
      tile.store_quickly(reread(params).formula, rows, columns);
    } else {
      tile.store(params.formula, rows, columns);
    }
  }
};

}  // namespace gemmsmith::hip

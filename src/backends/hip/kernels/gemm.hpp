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
      stages::Work work = queue.pop();
      const Params& now = reread(params);
      if (now.row_tiles.count != nullptr) {
        const std::uint32_t count = uniform(*now.row_tiles.count);
        if (experts::is_past_last_band(now.schedule, work.tile_m, count)) return;
        if (work.tile_m >= count) continue;
        work.batch = uniform(now.row_tiles.runs[work.tile_m].group);
      }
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
    if (params.row_tiles.count == nullptr)
      return {work, std::int64_t{work.tile_m} * kInstance.m, params.formula.d.rows, kInstance.m};
    const experts::RowRun run = params.row_tiles.runs[work.tile_m];
    return {work, uniform(run.first), uniform(run.first + run.rows), kInstance.m};
  }
  static TileLines columns_of(const Params& params, const stages::Work& work) {
    const int span = params.formula.gated() ? kInstance.n / 2 : kInstance.n;
    return {work, std::int64_t{work.tile_n} * span, params.formula.d.columns, span};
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

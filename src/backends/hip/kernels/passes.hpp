// The passes around grouped products, with a block as their team.
#pragma once

#include "backends/hip/kernels/small.hpp"

namespace gemmsmith::hip {

struct BlockTeam {
  int thread;
  int threads;
  std::int32_t* shared;

  static void sync() { barrier(); }
};

template <typename Pass>
struct RunPass : SmallKernel<PassParams<Pass>> {
  static void run(const PassParams<Pass>& params, Chunk* lds) {
    for (std::int64_t item = block_index(); item < params.pass.items(); item += params.blocks)
      reread(params).pass(item,
                          BlockTeam{thread_index(), kMostThreads, reinterpret_cast<std::int32_t*>(lds)});
  }
};

/// Calls X(symbol, kernel) for each.
#define GEMMSMITH_HIP_PASSES(X)                     \
  X(list_row_tiles, RunPass<experts::ListRowTiles>) \
  X(sort_slots, RunPass<experts::SortSlots>)        \
  X(gather_tokens, RunPass<experts::GatherTokens>)  \
  X(activate_sums, RunPass<experts::ActivateSums>)  \
  X(combine_slots, RunPass<experts::CombineSlots>)

}  // namespace gemmsmith::hip

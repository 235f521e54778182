// What the main loops share: the product of one panel.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/ring.cuh"
#include "gemmsmith/stages/sums.cuh"

namespace gemmsmith::stages {

/// From one of a warpgroup's slabs to its next, within a panel.
template <Tile T>
inline constexpr std::uint32_t kSlabBytes = T.warpgroups * 64 * kPanelBytes;

/// One slab of one panel: four instructions of 32 bytes along K.
template <class Op, typename Value, int Count>
GEMMSMITH_DEVICE void multiply(Value (&slab)[Count], ptx::Descriptor rows, ptx::Descriptor columns,
                               int keep) {
  constexpr int kTransposedStep = 16 * kPanelBytes;
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    ptx::Wgmma<2 * Count>::template run<Op>(slab, rows + k * (Op::kRowsTransposed ? kTransposedStep : 32),
                                            columns + k * (Op::kColumnsTransposed ? kTransposedStep : 32),
                                            k > 0 ? 1 : keep);
  }
}

}  // namespace gemmsmith::stages

// The main loop whose sums stay in the matrix unit.
#pragma once

#include "gemmsmith/stages/loops/panel.cuh"

namespace gemmsmith::stages {

/// Both loops run at least once: ptxas serialises wgmma around a loop that may be skipped.
template <class Op, Tile T>
GEMMSMITH_DEVICE void accumulate(const Block<T>& block, RingReader<T>& ring, std::uint32_t steps,
                                 Sums<T>& sums) {
  // A step stays in flight to keep the matrix unit busy. With few tokens memory is the limit instead, and
  // the stage is better given back at once.
  constexpr bool kOverlap = !T.swapped || T.m > 32;
  std::uint32_t previous = 0;
  std::uint32_t step = 0;
#pragma unroll 1
  do {
    ptx::Descriptor rows = ring.rows();
    ptx::Descriptor columns = ring.columns();
    ring.wait();
    int panel = 0;
#pragma unroll 1
    do {
      ptx::wgmma_begin();
#pragma unroll
      for (int slab = 0; slab < Sums<T>::kSlabs; ++slab) {
        multiply<Op>(sums.slabs[slab], rows + slab * kSlabBytes<T>, columns, step | panel);
      }
      ptx::wgmma_commit();
      if (kOverlap) {
        ptx::wgmma_wait<1>();
        if (panel == 0 && step > 0) ring.release(previous);
      }
      rows = rows + T.rows() * kPanelBytes;
      columns = columns + T.columns() * kPanelBytes;
    } while (++panel < block.params.tuning.panels);
    if (!kOverlap) {
      ptx::wgmma_wait<0>();
      ring.release(ring.stage());
    }
    previous = ring.stage();
    ring.advance();
  } while (++step < steps);
  ptx::wgmma_wait<0>();
  ptx::pin(sums.slabs);
  if (kOverlap) ring.release(previous);
}

}  // namespace gemmsmith::stages

// The main loop whose sums stay in the matrix unit.
#pragma once

#include "gemmsmith/stages/loops/panel.cuh"

namespace gemmsmith::stages {

/// It runs at least once: ptxas serialises wgmma around a loop that may be skipped.
template <class Op, Tile T>
GEMMSMITH_DEVICE void accumulate(RingReader<T>& ring, std::uint32_t panels, Sums<T>& sums) {
  std::uint32_t previous = ring.kNowhere;
  std::uint32_t panel = 0;
#pragma unroll 1
  do {
    ring.wait();
    ptx::wgmma_begin();
#pragma unroll
    for (int slab = 0; slab < Sums<T>::kSlabs; ++slab) {
      multiply<Op>(sums.slabs[slab], ring.rows() + slab * kSlabBytes<T>, ring.columns(), panel);
    }
    ptx::wgmma_commit();
    const std::uint32_t ending = ring.ending_stage();
    ring.advance();
    ptx::wgmma_wait<1>();
    ring.release(previous);
    previous = ending;
  } while (++panel < panels);
  ptx::wgmma_wait<0>();
  ptx::pin(sums.slabs);
  ring.release(previous);
}

}  // namespace gemmsmith::stages

// The FP8 main loop. The matrix unit truncates FP8 sums to about 14 bits, so each panel's go into FP32
// totals.
#pragma once

#include "gemmsmith/stages/block_scales.cuh"
#include "gemmsmith/stages/loops/panel.cuh"

namespace gemmsmith::stages {

/// wgmma leaves little of the register file's bandwidth. So this goes row by row, which keeps a factor in the
/// operand cache, and without scales it adds instead of multiplying by 1.
template <bool Scaled, Tile T, int Count>
GEMMSMITH_DEVICE void add_products(float (&slab)[Count], const float (&products)[Count],
                                   const PanelScales<T>& scales) {
#pragma unroll
  for (int n = 0; n < Count; ++n) {
    const int i = T.swapped ? n : n % (Count / 2) / 2 * 4 + n / (Count / 2) * 2 + n % 2;
    slab[i] = Scaled ? fmaf(products[i], scales.of(i), slab[i]) : slab[i] + products[i];
  }
}

/// While one warpgroup adds, another multiplies. The two take nearly as long, so every clock between the
/// additions and the next wgmma counts: all else is done while products are in flight, and the loop waits at
/// its foot, where the barrier's answer is still in a predicate.
template <class Op, bool Scaled, Tile T>
GEMMSMITH_DEVICE void promote(RingReader<T>& ring, BlockScaleReader<T>& reader, std::uint32_t panels,
                              Sums<T>& sums) {
  float products[Sums<T>::kPerSlab];
  PanelScales<T> scales;
  ring.wait();
#pragma unroll 1
  while (true) {
#pragma unroll
    for (int slab = 0; slab < Sums<T>::kSlabs; ++slab) {
      ptx::pin(products);
      ptx::wgmma_begin();
      multiply<Op>(products, ring.rows() + slab * kSlabBytes<T>, ring.columns(), 0);
      ptx::wgmma_commit();
      if (Scaled) reader.read(slab, panels != 1, scales);
      const bool last = slab == Sums<T>::kSlabs - 1;
      const std::uint32_t ending = last ? ring.ending_stage() : ring.kNowhere;
      if (last) ring.advance();
      ptx::wgmma_wait<0>();
      ptx::pin(products);
      ring.release(ending);
      add_products<Scaled>(sums.slabs[slab], products, scales);
      ptx::pin(sums.slabs[slab]);
    }
    if (__builtin_expect(--panels != 0 && ring.has_arrived(), true)) continue;
    if (panels == 0) return;
    ring.wait();
  }
}

}  // namespace gemmsmith::stages

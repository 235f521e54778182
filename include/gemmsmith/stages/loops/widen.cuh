// The main loop for packed MXFP4 weights.
#pragma once

#include "gemmsmith/stages/loops/fragments.cuh"

namespace gemmsmith::stages {

/// Every warp looks at all of its scales, since a warpgroup must not diverge.
template <Tile T>
GEMMSMITH_DEVICE bool scales_are_small(const Block<T>& block, const RingReader<T>& ring) {
  constexpr int kWords = T.n / 32;
  struct alignas(4 * kWords) Share {
    std::uint32_t words[kWords];
  };
  const Share share = block.template pointer<const Share>(block.scale_slot(ring.place()))[block.lane];
  std::uint32_t any = 0;
#pragma unroll
  for (const std::uint32_t word : share.words) any |= word;
  return are_small(any);
}

/// Starts the current panel's products. One set of fragments is filled while the matrix unit reads the other.
/// `previous` is the stage to release once the panel before this one is done.
template <bool SmallScales, Tile T>
GEMMSMITH_DEVICE void widen_panel(const Block<T>& block, const RingReader<T>& ring, Sums<T>& sums,
                                  std::uint32_t previous) {
  Fragments<SmallScales> first;
  Fragments<SmallScales> second;
#pragma unroll
  for (int slab = 0; slab < Sums<T>::kSlabs; ++slab) {
    Codes codes;
    codes.read(block, ring.place(), slab);
    ptx::wgmma_wait<1>();
    first.template fill<0>(codes);
    first.multiply(sums.slabs[slab], ring.columns());
    ptx::wgmma_wait<1>();
    if (slab == 0) ring.release(previous);
    second.template fill<1>(codes);
    second.multiply(sums.slabs[slab], ring.columns() + T.m * kPanelBytes);
  }
}

/// With few tokens the conversion is the limit, so its short form is worth a branch and an empty matrix unit
/// after each panel. With many, the matrix unit is the limit.
template <Tile T>
GEMMSMITH_DEVICE void widen(const Block<T>& block, RingReader<T>& ring, std::uint32_t panels, Sums<T>& sums) {
  std::uint32_t previous = ring.kNowhere;
  sums.clear();
  ptx::pin(sums.slabs);
#pragma unroll 1
  do {
    ring.wait();
    if constexpr (T.m >= 64) {
      widen_panel<false>(block, ring, sums, previous);
      previous = ring.ending_stage();
    } else {
      if (scales_are_small(block, ring)) {
        widen_panel<true>(block, ring, sums, ring.kNowhere);
        ptx::wgmma_wait<0>();
      } else {
        widen_panel<false>(block, ring, sums, ring.kNowhere);
        ptx::wgmma_wait<0>();
      }
      ring.release(ring.ending_stage());
    }
    ring.advance();
  } while (--panels != 0);
  ptx::wgmma_wait<0>();
  ptx::pin(sums.slabs);
  ring.release(previous);
}

}  // namespace gemmsmith::stages

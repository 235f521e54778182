// The main loop for packed MXFP4 weights. It reads one panel ahead, so that no warp waits for shared memory
// between its products.
#pragma once

#include "gemmsmith/stages/loops/fragments.cuh"

namespace gemmsmith::stages {

/// Every warp looks at all of its warpgroup's scales, since a warpgroup must not diverge.
template <Tile T>
GEMMSMITH_DEVICE std::uint32_t any_scale(const Block<T>& block, std::uint32_t panel) {
  const auto* words = block.template pointer<const uint2>(block.scale_slot(panel));
  std::uint32_t any = 0;
#pragma unroll
  for (int slab = 0; slab < T.slabs(); ++slab) {
    const uint2 two = words[(slab * T.warpgroups + block.warp / 4) * 32 + block.lane];
    any |= two.x | two.y;
  }
  return any;
}

/// Counts `panels` down, with `SmallScales` only as far as the first large scale. `ahead` holds the current
/// panel's first slab. One set of fragments is filled while the matrix unit reads the other.
template <bool SmallScales, Tile T>
GEMMSMITH_DEVICE void widen_panels(const Block<T>& block, RingReader<T>& ring, std::uint32_t& panels,
                                   Codes& ahead, Sums<T>& sums) {
  Fragments<SmallScales> first;
  Fragments<SmallScales> second;
  std::uint32_t previous = ring.kNowhere;
  bool goes_on = SmallScales ? are_small(any_scale(block, ring.place())) : panels != 0;
#pragma unroll 1
  while (goes_on) {
    const std::uint32_t place = ring.place();
    const std::uint32_t ending = ring.ending_stage();
    const ptx::Descriptor columns = ring.columns();
    // A branch between the products would make ptxas run them one by one, so this wait comes first.
    ring.advance();
    if (--panels != 0) ring.wait();
    const std::uint32_t next = panels != 0 ? ring.place() : place;
    const std::uint32_t next_scales = SmallScales ? any_scale(block, next) : 0;
#pragma unroll
    for (int slab = 0; slab < T.slabs(); ++slab) {
      const Codes codes = ahead;
      ahead.read(block, slab + 1 < T.slabs() ? place : next, (slab + 1) % T.slabs());
      ptx::wgmma_wait<1>();
      first.template fill<0>(codes);
      first.multiply(sums.slabs[slab], columns);
      ptx::wgmma_wait<1>();
      if (slab == 0) ring.release(previous);
      second.template fill<1>(codes);
      second.multiply(sums.slabs[slab], columns + T.m * kPanelBytes);
    }
    previous = ending;
    goes_on = (!SmallScales || are_small(next_scales)) && panels != 0;
  }
  ptx::wgmma_wait<0>();
  ptx::pin(sums.slabs);
  ring.release(previous);
}

template <Tile T>
GEMMSMITH_DEVICE void widen(const Block<T>& block, RingReader<T>& ring, std::uint32_t panels, Sums<T>& sums) {
  sums.clear();
  ptx::pin(sums.slabs);
  ring.wait();
  Codes ahead;
  ahead.read(block, ring.place(), 0);
  widen_panels<true>(block, ring, panels, ahead, sums);
  widen_panels<false>(block, ring, panels, ahead, sums);
}

}  // namespace gemmsmith::stages

// A multiprocessor sends out 32 bytes a clock, so a large tile takes over a microsecond to leave. Most of it
// can wait in registers, rounded, and leave while the next tile is multiplied.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/sm90/staging.cuh"

namespace gemmsmith::stages {

/// They are the last `Count` of a warp's ungated windows.
template <Tile T, int Count>
struct HeldWindows {
  static constexpr int kFirst = Window<T>::kPerWarp - Count;

  OctetStore<T> target{};
  Pairs<T> pairs[Count > 0 ? Count : 1] = {};
  std::uint32_t left = 0;

  /// Registers cannot be indexed, so the others move up.
  GEMMSMITH_DEVICE void store_next(const Block<T>& block) {
    if (left == 0) return;
    target.store(block, Window<T>(block, Window<T>::kPerWarp - left), pairs[0]);
    --left;
#pragma unroll
    for (int i = 1; i < Count; ++i) pairs[i - 1] = pairs[i];
  }

  GEMMSMITH_DEVICE void store_rest(const Block<T>& block) {
#pragma unroll 1
    while (left != 0) store_next(block);
  }
};

}  // namespace gemmsmith::stages

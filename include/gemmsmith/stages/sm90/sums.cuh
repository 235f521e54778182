// A consumer thread's part of a tile, in wgmma's layout.
#pragma once

#include <bit>
#include <type_traits>

#include "gemmsmith/stages/ptx/wgmma.cuh"
#include "gemmsmith/stages/sm90/cursor.cuh"
#include "gemmsmith/stages/sm90/tile.hpp"

namespace gemmsmith::stages {

/// Where element `i` of a slab lies, counted from the thread's first: row `lane / 4`, column `2 * (lane %
/// 4)`.
GEMMSMITH_HD constexpr int row_of_element(int i) { return 8 * (i / 2 % 2); }
GEMMSMITH_HD constexpr int column_of_element(int i) { return 8 * (i / 4) + i % 2; }

/// A main loop also takes sums of only the tile's first `Columns`.
template <Tile T, int Columns = T.columns()>
struct Sums {
  using Value = std::conditional_t<T.loop().integer_sums, int, float>;
  static constexpr int kSlabs = T.slabs();
  static constexpr int kPerSlab = Columns / 2;
  static constexpr int kCount = kSlabs * kPerSlab;

  Value slabs[kSlabs][kPerSlab];
  Cursor addend;  ///< Their tile of C starts at this stage of the pipeline.

  /// `i` must be known at compile time, or the sums leave their registers.
  GEMMSMITH_DEVICE Value& operator[](int i) { return slabs[i / kPerSlab][i % kPerSlab]; }

  /// Once their terms are applied, integer sums hold the bits of floats too.
  GEMMSMITH_DEVICE float value(int i) { return std::bit_cast<float>((*this)[i]); }
  GEMMSMITH_DEVICE void set(int i, float value) { (*this)[i] = std::bit_cast<Value>(value); }

  /// The other columns become zero.
  template <int Fewer>
  GEMMSMITH_DEVICE void take(const Sums<T, Fewer>& narrow) {
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      (*this)[i] = i % kPerSlab < Fewer / 2 ? narrow.slabs[i / kPerSlab][i % kPerSlab] : 0;
    ptx::pin(slabs);
  }

  GEMMSMITH_DEVICE void clear() {
#pragma unroll
    for (int i = 0; i < kCount; ++i) (*this)[i] = 0;
  }
};

}  // namespace gemmsmith::stages

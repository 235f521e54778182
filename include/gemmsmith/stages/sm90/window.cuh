// The piece of a tile that a warp finishes at one time: 16 rows by `Tile::window` columns.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/sm90/block.cuh"
#include "gemmsmith/stages/sm90/sums.cuh"

namespace gemmsmith::stages {

template <Tile T>
struct Window {
  static constexpr int kCount = T.window() / 2;  ///< Elements in a thread.
  static constexpr int kPerSlab = T.windows_per_slab();
  static constexpr int kPerWarp = T.slabs() * kPerSlab;

  /// Where the halves of a gated tile do not end with a window, they have windows of their own, after the
  /// others. Such a tile has one slab, and the gate's windows come first.
  static constexpr bool kGatesApart = T.can_gate() && !T.swapped && T.n / 2 % T.window() != 0;
  static constexpr bool kOverlaps = !T.swapped && (kGatesApart || T.n % T.window() != 0);
  static constexpr int kToUp = T.swapped ? kPerSlab : ceil_div(T.n / 2, T.window());
  static constexpr int kFirstGated = kGatesApart ? kPerWarp : 0;
  static constexpr int kEnd = kPerWarp + (kGatesApart ? 2 * kToUp : 0);
  static constexpr int kToNextSlab = kEnd / T.slabs();

  // Counted from the warp's first window.
  std::uint32_t slab_row;
  std::uint32_t column;
  // Counted within the tile.
  std::uint32_t corner_token;
  std::uint32_t corner_line;
  std::uint32_t token;  ///< Of this thread's element 0.
  std::uint32_t line;

  GEMMSMITH_DEVICE Window(const Block<T>& block, std::uint32_t index)
      : slab_row(index / kToNextSlab * 16 * T.warps()), column(first_column(index)) {
    const std::uint32_t row = block.first_row(0) + slab_row;
    corner_token = T.swapped ? column : row;
    corner_line = T.swapped ? row : column;
    token = corner_token + (T.swapped ? 2 * (block.lane % 4) : block.lane / 4);
    line = corner_line + (T.swapped ? block.lane / 4 : 2 * (block.lane % 4));
  }

  GEMMSMITH_DEVICE static constexpr unsigned first_column(unsigned index) {
    constexpr int kWidth = T.window();
    if constexpr (kGatesApart) {
      constexpr int kHalf = T.n / 2;
      const unsigned place = (index - kPerWarp) % kToUp;
      if (index >= kPerWarp)
        return (index - kPerWarp) / kToUp * kHalf + (place + 1 < kToUp ? place * kWidth : kHalf - kWidth);
    }
    constexpr int kLast = T.columns() - kWidth;
    return index % kPerSlab + 1 < kPerSlab ? index % kPerSlab * kWidth : kLast;
  }
  /// The place of the window's element 0 among the thread's sums.
  GEMMSMITH_DEVICE static constexpr int first_sum(int index) {
    return index / kToNextSlab * Sums<T>::kPerSlab + first_column(index) / 2;
  }
  /// How far element `i` lies from element 0.
  GEMMSMITH_DEVICE static constexpr int token_of(int i) {
    return T.swapped ? column_of_element(i) : row_of_element(i);
  }
  GEMMSMITH_DEVICE static constexpr int line_of(int i) {
    return T.swapped ? row_of_element(i) : column_of_element(i);
  }

  /// Calls `visit(i, element)` for the thread's elements that lie inside a row-major matrix.
  template <int Stride = 1, typename Element, typename Visit>
  GEMMSMITH_DEVICE static void for_each(Element* first, std::int64_t ld, int tokens_left, int lines_left,
                                        Visit visit) {
#pragma unroll
    for (int i = 0; i < kCount; i += Stride) {
      if (token_of(i) < tokens_left && line_of(i) < lines_left)
        visit(i, first[token_of(i) * ld + line_of(i)]);
    }
  }
};

}  // namespace gemmsmith::stages

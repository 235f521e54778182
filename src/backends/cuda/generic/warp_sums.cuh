// One warp's share of a tile, in registers.
#pragma once

#include <type_traits>

#include "backends/cuda/generic/loader.cuh"

namespace gemmsmith::cuda::generic {

template <Arithmetic kArithmetic>
using SumOf = std::conditional_t<kArithmetic == Arithmetic::f64, double,
                                 std::conditional_t<kArithmetic == Arithmetic::i8, std::int32_t, float>>;

/// Fragments of 16 x 8 sums as `mma` lays them out. A thread holds two rows, 8 apart, by two adjacent columns
/// of each. Every sum takes its products in the order of K, so its bits do not depend on the tile.
template <Arithmetic kArithmetic, Tile kTile>
class WarpSums {
 public:
  using Sum = SumOf<kArithmetic>;

  /// Adds one K step.
  GEMMSMITH_DEVICE void multiply(const Chunk* a, const Chunk* b, bool b_transposed) {
    if constexpr (kArithmetic == Arithmetic::f32 || kArithmetic == Arithmetic::f64) {
      multiply_scalars(a, b);
    } else {
      multiply_matrices(a, b, is_16bit(operand_type(kArithmetic)) && b_transposed);
    }
  }

  /// Adds `block` times its scales, and clears it.
  template <typename RowScale, typename ColumnScale>
  GEMMSMITH_DEVICE void promote(WarpSums& block, RowScale row_scale, ColumnScale column_scale) {
    float rows[kRows];
    float columns[kColumns];
#pragma unroll
    for (int i = 0; i < kRows; ++i) rows[i] = row_scale(row(i));
#pragma unroll
    for (int j = 0; j < kColumns; ++j) columns[j] = column_scale(column(j));
    for_each_place([&](int i, int j) {
      at(i, j) = fmaf(block.at(i, j), rows[i] * columns[j], at(i, j));
      block.at(i, j) = 0;
    });
  }

  GEMMSMITH_DEVICE void write(Sum* tile, int pitch) {
    for_each_place([&](int i, int j) { tile[row(i) * pitch + column(j)] = at(i, j); });
  }

 private:
  static constexpr int kFragmentsM = kTile.m / kTile.warps_m / 16;
  static constexpr int kFragmentsN = kTile.n / kTile.warps_n / 8;
  static constexpr int kRows = 2 * kFragmentsM;
  static constexpr int kColumns = 2 * kFragmentsN;

  GEMMSMITH_DEVICE static int lane() { return threadIdx.x % 32; }
  GEMMSMITH_DEVICE static int first_row() { return threadIdx.x / 32 / kTile.warps_n * kFragmentsM * 16; }
  GEMMSMITH_DEVICE static int first_column() { return threadIdx.x / 32 % kTile.warps_n * kFragmentsN * 8; }
  GEMMSMITH_DEVICE static int row(int i) { return first_row() + i * 8 + lane() / 4; }
  GEMMSMITH_DEVICE static int column(int j) { return first_column() + j / 2 * 8 + lane() % 4 * 2 + j % 2; }
  GEMMSMITH_DEVICE Sum& at(int i, int j) { return sums_[i / 2][j / 2][i % 2 * 2 + j % 2]; }

  template <typename Visit>
  GEMMSMITH_DEVICE static void for_each_place(Visit visit) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < kColumns; ++j) visit(i, j);
    }
  }

  GEMMSMITH_DEVICE void multiply_matrices(const Chunk* a, const Chunk* b, bool b_transposed) {
#pragma unroll
    for (int chunk = 0; chunk < kStepChunks; chunk += 2) {
      std::uint32_t b_words[kFragmentsN / 2][4];
#pragma unroll
      for (int j = 0; j < kFragmentsN / 2; ++j) {
        const int line = first_column() + j * 16 + lane() / 16 * 8;
        if (b_transposed) {
          load_matrices_transposed(b_words[j], b + swizzled_transposed(line, chunk * 8 + lane() % 16));
        } else {
          load_matrices(b_words[j], b + swizzled(line + lane() % 8, chunk + lane() / 8 % 2));
        }
      }
#pragma unroll
      for (int i = 0; i < kFragmentsM; ++i) {
        std::uint32_t a_words[4];
        load_matrices(a_words, a + swizzled(first_row() + i * 16 + lane() % 16, chunk + lane() / 16));
#pragma unroll
        for (int j = 0; j < kFragmentsN; ++j) {
          mma<kArithmetic>(sums_[i][j], a_words, b_words[j / 2][j % 2 * 2], b_words[j / 2][j % 2 * 2 + 1]);
        }
      }
    }
  }

  GEMMSMITH_DEVICE void multiply_scalars(const Chunk* a, const Chunk* b) {
    constexpr int kCount = kChunkBytes / sizeof(Sum);
    struct alignas(kChunkBytes) Values {
      Sum at[kCount];
    };
#pragma unroll 1
    for (int chunk = 0; chunk < kStepChunks; ++chunk) {
      Values rows[kRows];
      Values columns[kColumns];
#pragma unroll
      for (int i = 0; i < kRows; ++i) rows[i] = __builtin_bit_cast(Values, Chunk{a[swizzled(row(i), chunk)]});
#pragma unroll
      for (int j = 0; j < kColumns; ++j)
        columns[j] = __builtin_bit_cast(Values, Chunk{b[swizzled(column(j), chunk)]});
#pragma unroll
      for (int k = 0; k < kCount; ++k) {
        for_each_place([&](int i, int j) { at(i, j) = std::fma(rows[i].at[k], columns[j].at[k], at(i, j)); });
      }
    }
  }

  Sum sums_[kFragmentsM][kFragmentsN][4] = {};
};

}  // namespace gemmsmith::cuda::generic

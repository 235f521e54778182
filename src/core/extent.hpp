// The memory that an operand covers.
#pragma once

#include <cstdint>

#include "gemmsmith/problem.hpp"

namespace gemmsmith {

/// An operand as a batch of matrices. Counts that would overflow stop at INT64_MAX.
struct Extent {
  DType type = DType::f32;
  Order order = Order::row_major;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t ld = 0;
  std::int64_t batch = 1;
  std::int64_t batch_stride = 0;

  /// Runs of adjacent elements in one matrix, `ld` apart, and the length of each.
  [[nodiscard]] constexpr std::int64_t runs() const { return order == Order::col_major ? columns : rows; }
  [[nodiscard]] constexpr std::int64_t run_length() const {
    return order == Order::col_major ? rows : columns;
  }

  /// From the first element to the last, padding included: of one matrix, and of the whole batch.
  /// 0 for packed weights, whose size only their Platform knows.
  [[nodiscard]] std::int64_t matrix_elements() const;
  [[nodiscard]] std::int64_t elements() const;
  [[nodiscard]] std::int64_t bytes() const { return bytes_of(type, elements()); }
};

/// The largest power of two, up to 16, that divides the address of every row (or column) of the matrix.
int alignment_class(const Matrix& matrix, std::int64_t batch);

/// a * b + c for numbers that are not negative, or INT64_MAX if that is less.
constexpr std::int64_t saturating_fma(std::int64_t a, std::int64_t b, std::int64_t c = 0) {
  std::int64_t result = 0;
  return __builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result) ? INT64_MAX
                                                                                             : result;
}

}  // namespace gemmsmith

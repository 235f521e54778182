// A and B seen alike: as lines (tokens or output channels) that are K elements long.
#pragma once

#include <cstdint>

#include "backends/cuda/common/packing.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith::cuda {

enum class Side : std::uint8_t { a, b };

/// `k_major` stores a line contiguously, `line_major` one K position of every line.
enum class Layout : std::uint8_t { k_major, line_major, packed };

/// Where the elements of an input, or of its block scales, lie.
struct Lines {
  DType type = DType::f32;
  Layout layout = Layout::k_major;
  std::int64_t count = 0;
  std::int64_t length = 0;
  std::int64_t ld = 0;
  std::int64_t batches = 1;       ///< 1 if the batch shares one matrix.
  std::int64_t batch_stride = 0;  ///< 0 if so.

  [[nodiscard]] GEMMSMITH_HD constexpr std::int64_t index(std::int64_t batch, std::int64_t line,
                                                          std::int64_t depth) const {
    const std::int64_t origin = batch * batch_stride;
    if (layout == Layout::packed) return origin + packed_index(type, count, line, depth);
    return origin + (layout == Layout::k_major ? line * ld + depth : depth * ld + line);
  }

  /// From an element to the one at the same depth in the next line.
  [[nodiscard]] GEMMSMITH_HD constexpr std::int64_t line_stride() const {
    if (layout == Layout::packed) return panel_elements(type);
    return layout == Layout::k_major ? ld : 1;
  }

  /// From the first byte to just past the last.
  [[nodiscard]] constexpr std::int64_t bytes() const {
    if (count == 0 || length == 0 || batches == 0) return 0;
    if (layout == Layout::packed) return bytes_of(type, batches * packed_elements(type, count, length));
    return bytes_of(type, index(batches - 1, count - 1, length - 1) + 1);
  }

  /// Whether every row of storage starts a multiple of `bits` after the first.
  [[nodiscard]] constexpr bool strides_divide_by(int bits) const {
    return ld * bits_of(type) % bits == 0 && batch_stride * bits_of(type) % bits == 0;
  }

  /// Whether a line starts on a byte, and its elements follow one another at least 16 bytes at a time.
  [[nodiscard]] constexpr bool runs_along_k() const {
    return layout == Layout::packed ? panel_keeps_order(type)
                                    : layout == Layout::k_major && strides_divide_by(8);
  }

  /// The same plain storage with the roles of the two axes exchanged.
  [[nodiscard]] constexpr Lines transposed() const {
    const Layout other = layout == Layout::k_major ? Layout::line_major : Layout::k_major;
    return {type, other, length, count, ld, batches, batch_stride};
  }
};

constexpr const Matrix& matrix_of(const Problem& problem, Side side) {
  return side == Side::a ? problem.a : problem.b;
}

constexpr const Scales& scales_of(const Problem& problem, Side side) {
  return side == Side::a ? problem.a_scales : problem.b_scales;
}

constexpr Order k_major_order(Side side) { return side == Side::a ? Order::row_major : Order::col_major; }

constexpr Lines lines_of(const Problem& problem, Side side) {
  const Matrix& matrix = matrix_of(problem, side);
  const bool shared = problem.batch == 1 || matrix.batch_stride == 0;
  Lines lines{.type = matrix.type,
              .layout = matrix.order == k_major_order(side) ? Layout::k_major : Layout::line_major,
              .count = side == Side::a ? problem.m : problem.n,
              .length = problem.k,
              .ld = matrix.ld,
              .batches = shared ? 1 : problem.batch,
              .batch_stride = shared ? 0 : matrix.batch_stride};
  if (matrix.order == Order::packed) {
    lines.layout = Layout::packed;
    lines.batch_stride = shared ? 0 : packed_elements(lines.type, lines.count, lines.length);
  }
  return lines;
}

}  // namespace gemmsmith::cuda

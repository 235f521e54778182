#pragma once

#include <compare>
#include <cstdint>

#include "core/operands.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith::reference {

/// Where the elements of one operand lie: `lines` contiguous runs of `length` elements in each batch.
struct Layout {
  DType type = DType::f32;
  bool by_rows = true;  ///< Whether the lines are the rows or the columns.
  std::int64_t lines = 0;
  std::int64_t length = 0;
  std::int64_t ld = 0;
  std::int64_t batches = 1;  ///< 1 if the batch shares the operand.
  std::int64_t batch_stride = 0;

  [[nodiscard]] std::int64_t start(std::int64_t batch, std::int64_t line) const {
    return batch * batch_stride + line * ld;
  }
  [[nodiscard]] std::int64_t index(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    return by_rows ? start(batch, row) + column : start(batch, column) + row;
  }
  /// Elements from the first to the last, with the padding between them.
  [[nodiscard]] std::int64_t extent() const {
    return lines == 0 || length == 0 || batches == 0 ? 0 : start(batches - 1, lines - 1) + length;
  }
  [[nodiscard]] std::int64_t bytes() const { return bytes_of(type, extent()); }

  auto operator<=>(const Layout&) const = default;
};

/// Empty for an operand that the problem does not use. Scales that are constant along K, and the bias, are
/// one row. The weights must be plain.
Layout layout_of(const Problem& problem, Operand operand);

/// `problem` with packed weights replaced by the dense [N,K] weights that they are packed from.
Problem with_plain_weights(Problem problem);

}  // namespace gemmsmith::reference

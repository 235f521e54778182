// The inputs of a product as real numbers.
#pragma once

#include <cstdint>
#include <span>

#include "reference/layout.hpp"
#include "reference/oracle.hpp"

namespace gemmsmith::reference {

struct Elements {
  Layout layout;
  Array array;

  [[nodiscard]] double at(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    const std::int64_t index = layout.index(batch, row, column) % array.period;
    return decode(layout.type, load_code(layout.type, array.data, index));
  }
};

/// A, B or `down` with its scales, seen as lines along the sum.
class Factor {
 public:
  Factor(const Problem& problem, const Inputs& inputs, Operand operand);

  /// One line, times the scales that a kernel may apply before it sums.
  void read(std::int64_t batch, std::int64_t line, std::span<double> values) const;
  /// The rest of a line's scaling.
  [[nodiscard]] double scale(std::int64_t batch, std::int64_t line) const;

 private:
  [[nodiscard]] double line_scale(std::int64_t batch, std::int64_t line) const;

  Elements data_;
  Elements scales_;
  Elements zero_points_;
  Elements global_scales_;
  Scaling kind_ = Scaling::none;
  double global_scale_ = 1;
  bool is_a_;
  bool widened_;
  std::int64_t restart_ = INT64_MAX;  ///< The blocks of scales begin anew at this line.
};

}  // namespace gemmsmith::reference

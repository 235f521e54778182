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

  /// One line, times the scales that vary along it.
  void read(std::int64_t batch, std::int64_t line, std::span<double> values) const;
  /// The part of a line's scaling that is constant along it.
  [[nodiscard]] double scale(std::int64_t batch, std::int64_t line) const;

 private:
  Elements data_;
  Elements scales_;
  Scaling kind_ = Scaling::none;
  double global_scale_ = 1;
  bool is_a_;
  std::int64_t restart_ = INT64_MAX;  ///< The blocks of scales begin anew at this line.
};

}  // namespace gemmsmith::reference

// A problem's prologue in FP64. It rounds, and a correct kernel may land on either side of a rounding's
// boundary, so each element of A becomes an interval. docs/numerics.md derives it.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "reference/oracle.hpp"

namespace gemmsmith::reference {

/// The two ends of an interval that does not cross 0. The first is nearer to it.
using Range = std::array<double, 2>;

class PrologueOracle {
 public:
  PrologueOracle(const Problem& problem, const Inputs& inputs);

  /// The real numbers that one row stands for lie within `radii` of `values`.
  void read(std::int64_t row, std::span<double> values, std::span<double> radii) const;

 private:
  [[nodiscard]] std::vector<Range> normalized(std::int64_t row) const;
  [[nodiscard]] Range block_scale(Range largest) const;

  const Problem& problem_;
  const Inputs& inputs_;
  std::vector<double> gains_;
  Range tensor_scale_ = {1, 1};
};

}  // namespace gemmsmith::reference

// Division by a number that is known in advance. A GPU has no divider, and takes about 200 clocks without
// this.
#pragma once

#include <bit>
#include <cstdint>

#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::stages {

class Divisor {
 public:
  /// 0 is taken for 1.
  constexpr explicit Divisor(std::uint32_t value = 1)
      : value_(value == 0 ? 1 : value),
        shift_(std::bit_width(value_ - 1)),
        magic_(static_cast<std::uint32_t>((((std::uint64_t{1} << shift_) - value_) << 32) / value_ + 1)) {}

  [[nodiscard]] GEMMSMITH_HD constexpr std::uint32_t value() const { return value_; }

  /// Exact while both numbers are below 2^31.
  friend GEMMSMITH_HD constexpr std::uint32_t operator/(std::uint32_t dividend, const Divisor& divisor) {
    return (static_cast<std::uint32_t>(std::uint64_t{dividend} * divisor.magic_ >> 32) + dividend) >>
           divisor.shift_;
  }

 private:
  std::uint32_t value_;
  std::uint32_t shift_;
  std::uint32_t magic_;
};

}  // namespace gemmsmith::stages

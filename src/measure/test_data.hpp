// Seeded random operands in host memory.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "reference/encoding.hpp"
#include "reference/layout.hpp"

namespace gemmsmith::measure {

enum class Values : std::uint8_t {
  normal,
  same_sign,          ///< The magnitudes of normal values, on which truncated sums drift.
  outliers,           ///< One value in 256 is 64 times as large as the others.
  non_finite,         ///< Normal, with an infinity first and a NaN last, where the type has them.
  scales,             ///< Positive, from half to twice the magnitude.
  outlying_scales,    ///< The same, but one in 1024 is 64 times as large.
  non_finite_scales,  ///< The same as `scales`, with a NaN last.
  poison
};

struct Distribution {
  Values values = Values::normal;
  double magnitude = 1;          ///< The standard deviation of normal values.
  Operand operand = Operand::a;  ///< Keeps the operands of one problem independent.

  auto operator<=>(const Distribution&) const = default;
};

/// An operand with poisoned padding. A large one holds only an odd number of lines, which repeat.
struct Image {
  std::vector<std::byte> bytes;
  std::int64_t period = reference::Array{}.period;

  [[nodiscard]] reference::Array array() const { return {bytes.data(), period}; }
};

/// Pieces images together from pools of random values, which is as fast as copying.
class ImageMaker {
 public:
  /// An element's value depends on the seed and on its place, and not on the sizes or strides, unless the
  /// image repeats.
  Image make(const reference::Layout& layout, const Distribution& distribution, std::uint64_t seed);

 private:
  const std::vector<std::byte>& pool(DType type, const Distribution& distribution);

  std::map<std::pair<DType, Distribution>, std::vector<std::byte>> pools_;
};

}  // namespace gemmsmith::measure

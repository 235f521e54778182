// One dot product in FP64, and how far a correct kernel's may lie from it. docs/numerics.md derives the
// bound.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith::reference {

/// A true value, and the largest error that is allowed in it.
struct Bounded {
  double value = 0;
  double bound = 0;
};

/// How long sums of products stay in the narrow accumulator of a GPU's FP8 unit.
/// `subnormal` ones are promoted, and have weights that the unit may hold as subnormals.
enum class NarrowSums : std::uint8_t { never, promoted, subnormal, always };

/// The sources of error that a problem permits on a kind of device.
struct Accumulation {
  double step_error = 0;     ///< Of one addition, relative to the sum so far.
  double product_error = 0;  ///< Of one product, relative to itself, from inputs that were cut short.
  NarrowSums narrow = NarrowSums::never;
  std::optional<DType> weights_round_to = std::nullopt;
};

Accumulation accumulation_of(const Problem& problem, DeviceKind device);

/// One line of weights.
struct Weights {
  std::vector<double> values;
  std::vector<double> roundings{};  ///< What rounding would add to each, or none where no kernel may round.

  void find_roundings(const Accumulation& accumulation);
};

Bounded dot(std::span<const double> a, const Weights& b, const Accumulation& accumulation);
Bounded dot(std::span<const double> a, std::span<const double> b, const Accumulation& accumulation);

}  // namespace gemmsmith::reference

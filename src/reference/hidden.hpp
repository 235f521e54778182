// A layer's hidden values are rounded and quantised on their way to the second product. A correct kernel may
// land on either side of a boundary, so each becomes an interval.
#pragma once

#include <span>
#include <vector>

#include "reference/oracle.hpp"

namespace gemmsmith::reference {

/// The real numbers that one slot's hidden values stand for lie within `radii` of `values`.
struct HiddenRow {
  std::vector<double> values;
  std::vector<double> radii;
};

HiddenRow as_stored(const Problem& layer, const Inputs& inputs, std::span<const Bounded> hidden);

}  // namespace gemmsmith::reference

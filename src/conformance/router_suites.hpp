#pragma once

#include <vector>

#include "conformance/cases.hpp"

namespace gemmsmith::conformance {

/// Few tokens of any floating-point type, and f32 weights.
std::vector<Case> routers(bool large, std::uint64_t seed);

}  // namespace gemmsmith::conformance

// The cases of the weight-only schemes.
#pragma once

#include <vector>

#include "conformance/cases.hpp"

namespace gemmsmith::conformance {

/// Each kind of weights and scales in a plain product, a fused one and a layer of experts.
std::vector<Case> weight_only(bool large, std::uint64_t seed);

}  // namespace gemmsmith::conformance

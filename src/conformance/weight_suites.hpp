// The cases of the weight-only schemes.
#pragma once

#include <vector>

#include "conformance/cases.hpp"

namespace gemmsmith::conformance {

/// The product on each kind of packed weights and scales.
std::vector<Problem> in_weight_only_forms(const Problem& product);

/// Each kind of weights and scales in a plain product, a fused one and a layer of experts.
std::vector<Case> weight_only(bool large, std::uint64_t seed);

}  // namespace gemmsmith::conformance

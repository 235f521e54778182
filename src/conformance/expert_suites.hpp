// The suites for groups of rows and for layers of experts.
#pragma once

#include <vector>

#include "conformance/cases.hpp"

namespace gemmsmith::conformance {

std::vector<Case> grouped_layouts(bool large, std::uint64_t seed);
std::vector<Case> random_groups(bool large, std::uint64_t seed);
/// Small enough for a sanitizer.
std::vector<Case> expert_sample(bool large, std::uint64_t seed);
std::vector<Case> expert_models(bool large, std::uint64_t seed);
std::vector<Case> expert_forms(bool large, std::uint64_t seed);
std::vector<Case> expert_edges(bool large, std::uint64_t seed);
std::vector<Case> random_experts(bool large, std::uint64_t seed);

}  // namespace gemmsmith::conformance

// What the offsets, ids and counts of a grouped problem mean.
#pragma once

#include <cstdint>
#include <vector>

#include "reference/oracle.hpp"

namespace gemmsmith::reference {

inline constexpr std::int32_t kNoGroup = -1;

/// The group of each row of D, by batch and then row. For a layer, the expert of each slot.
std::vector<std::int32_t> groups_of(const Problem& problem, const Inputs& inputs);

}  // namespace gemmsmith::reference

// Seeded offsets, ids and counts for groups of rows and for a layer of experts.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::measure {

/// With the first three, every row is in a group, except that `Grouping::counts` uses half of its rows.
enum class Routing : std::uint8_t {
  even,     ///< Uniformly random. A token's experts differ.
  skewed,   ///< Four groups get half of all slots, as far as a token's experts can differ.
  mixed,    ///< Skewed for an even seed, and else even.
  hostile,  ///< Numbers out of range or out of order, repeated ids, and empty groups.
  nowhere,  ///< Every group is empty.
};

std::string_view name_of(Routing routing);

/// The part of a problem's work that its routing decides.
struct Load {
  double rows = 0;    ///< Rows or slots that meet weights, of all groups together.
  double groups = 0;  ///< Those that have a row.
};

/// The mean load of a routing that is even, skewed or mixed.
Load expected_load(const Problem& problem, Routing routing);

/// The bytes of three operands. Those that the problem does not use are empty.
struct Routes {
  std::vector<std::byte> groups;
  std::vector<std::byte> router_weights;
  std::vector<std::byte> expert_map;
};

/// A token's slots do not depend on the number of tokens.
Routes draw_routes(const Problem& problem, Routing routing, std::uint64_t seed);

}  // namespace gemmsmith::measure

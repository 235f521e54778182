// The cases that every device must pass. The tests and `gemmsmith devices --self-test` both run them.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "conformance/cases.hpp"

namespace gemmsmith::conformance {

struct Suite {
  std::string_view name;
  /// `large` gives sizes that fill a GPU.
  std::vector<Case> (*cases)(bool large, std::uint64_t seed);
};

std::span<const Suite> suites();
/// Throws InputError, with the names that exist.
const Suite& find_suite(std::string_view name);

}  // namespace gemmsmith::conformance

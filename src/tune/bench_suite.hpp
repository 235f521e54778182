#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace gemmsmith::tune {

struct SuiteShape {
  std::int64_t m, n, k;
};

/// Shapes with the same weights follow each other. Throws InputError for an unknown name.
std::vector<SuiteShape> suite_shapes(std::string_view name);

}  // namespace gemmsmith::tune

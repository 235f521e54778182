// Which elements of a large result the oracle works out.
#pragma once

#include <cstdint>
#include <span>

#include "reference/oracle.hpp"

namespace gemmsmith::reference {

/// All of D if the oracle can do that in about `work` multiply-adds. Otherwise its edges, the borders of
/// common tiles and of `groups`, and one seeded pick from each of many equal stripes. A layer gets whole
/// tokens.
Grid sample(const Problem& problem, std::int64_t work, std::span<const std::int32_t> groups = {});

}  // namespace gemmsmith::reference

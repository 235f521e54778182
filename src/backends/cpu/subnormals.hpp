// Both units read a subnormal bf16 as zero. Beside a large factor, its product is an ordinary number.
#pragma once

#include "backends/cpu/input.hpp"

namespace gemmsmith::cpu::squares {

/// Sums anew, in f64, each element that may have lost as much as its last place that way. Whether it is
/// summed anew depends on its own row and column alone, and not on the tile. `columns` start with a group.
void restore_subnormals(const Input& a, const Input& b, Range rows, Range columns, std::int64_t depth,
                        const Words& sums);

}  // namespace gemmsmith::cpu::squares

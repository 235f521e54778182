#pragma once

#include <string>

#include "gemmsmith/problem.hpp"
#include "io/sheet.hpp"

namespace gemmsmith::io {

/// The cells that open a problem's row in every result: `m`, `n`, `k`, `dtype`, and in `details` whatever
/// sets it apart from a plain linear layer.
Record problem_cells(const Problem& problem);

/// Returns what follows the sizes in a label, such as " top 8 of 128". It is empty without groups.
std::string groups_label(const Problem& problem);

/// Returns a label for messages, such as "8x4096x1024 bf16".
std::string label_of(const Problem& problem);

}  // namespace gemmsmith::io

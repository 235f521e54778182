#pragma once

#include <string>

#include "formats/sheet.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith::formats {

/// The cells that open a problem's row in every result: `m`, `n`, `k`, `dtype`, and in `details` whatever
/// sets it apart from a plain linear layer.
Record problem_cells(const Problem& problem);

/// "8x4096x1024 bf16", for messages.
std::string label_of(const Problem& problem);

}  // namespace gemmsmith::formats

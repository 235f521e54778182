#pragma once

#include "gemmsmith/problem.hpp"

namespace gemmsmith {

/// The product that is left once the prologue has written A out, in rows that are aligned to 16 bytes.
Problem after_prologue(Problem problem);

}  // namespace gemmsmith

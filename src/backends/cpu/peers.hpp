// OpenBLAS and oneDNN, opened at run time, for benchmarks to compare with. They list no candidates, so they
// run only where a solution names them.
#pragma once

#include <vector>

#include "backends/backend.hpp"

namespace gemmsmith::cpu {

inline constexpr std::string_view kOpenBlas = "openblas";
inline constexpr std::string_view kOneDnn = "onednn";

const Backend& openblas();
const Backend& onednn();

/// The routines that suit a product of this many tokens, whether or not their library is installed.
std::vector<Solution> peer_solutions(std::int64_t m);

}  // namespace gemmsmith::cpu

#pragma once

#include <fmt/core.h>

#include <cstdio>
#include <string_view>

namespace gemmsmith::io {

/// Tells the user about progress or a warning. Standard output is kept for results.
inline void say(std::string_view line) { fmt::print(stderr, "gemmsmith: {}\n", line); }

}  // namespace gemmsmith::io

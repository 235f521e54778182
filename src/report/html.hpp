#pragma once

#include <string>

#include "tune/analysis.hpp"

namespace gemmsmith::tune {

/// One page that needs no other file.
std::string to_html(const Analysis& analysis, const std::string& applying_line);

}  // namespace gemmsmith::tune

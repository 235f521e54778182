#pragma once

#include <string>

#include "report/analysis.hpp"

namespace gemmsmith::report {

/// Returns one page that needs no other file.
std::string to_html(const Analysis& analysis, const std::string& applying_line);

}  // namespace gemmsmith::report

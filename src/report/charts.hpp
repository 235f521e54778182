// The report's pictures, as HTML. Colours come from the page's classes `before`, `after` and `swizzled`.
#pragma once

#include <string>
#include <string_view>

#include "tune/analysis.hpp"

namespace gemmsmith::tune {

std::string escape_html(std::string_view text);

/// Calls times time, before and after, for the problems that take the most.
std::string time_chart(const Analysis& analysis);
/// Each problem's rate against its arithmetic for a byte, under the device's limits.
std::string roofline_chart(const Analysis& analysis);

}  // namespace gemmsmith::tune

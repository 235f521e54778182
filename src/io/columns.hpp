#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "io/fields.hpp"

namespace gemmsmith::io {

/// One row as names and values, in order. Unlike Fields it owns its text.
using Columns = std::vector<std::pair<std::string, std::string>>;

/// Returns an empty text if there is no such column.
std::string_view value_in(const Columns& columns, std::string_view name);
/// The result points into `columns`.
Fields fields_of(const Columns& columns);
std::string header_line(const Columns& columns);
std::string value_line(const Columns& columns);

}  // namespace gemmsmith::io

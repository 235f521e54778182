#pragma once

#include <filesystem>

#include "gemmsmith/table.hpp"

namespace gemmsmith {

/// The rows that a table must keep if it is saved to `path`: none, if no file is there. Throws InputError for
/// a file that is anything but a table in JSON of a version that this build reads.
Table table_at_destination(const std::filesystem::path& path);

}  // namespace gemmsmith

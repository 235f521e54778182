// What the GEMMSMITH_* variables ask for. Each is read once, on first need.
#pragma once

#include <string>
#include <string_view>

#include "gemmsmith/table.hpp"

namespace gemmsmith::environment {

/// GEMMSMITH_TABLE: files separated by colons, of which the first wins. Throws InputError if one is bad.
const Table& table();

/// Whether the shipped tables apply: unless GEMMSMITH_TABLE lists `none`.
bool shipped_tables();

/// GEMMSMITH_VENDOR, on unless it is 0.
bool vendor();

/// GEMMSMITH_PREFETCH, on unless it is 0.
bool prefetch();

/// GEMMSMITH_VERBOSE, off unless it is set to something other than 0.
bool verbose();

/// Whether GEMMSMITH_LOG names a file. Opens it, and throws Error if it cannot be written.
bool logging();

/// That variable's value, with the process's id in place of each `%i`.
std::string log_of_process(std::string pattern, const std::string& process);

/// Appends whole lines to that file in one write, so that neither threads nor processes interleave, and a
/// process that is killed loses nothing.
void log(std::string_view lines);

}  // namespace gemmsmith::environment

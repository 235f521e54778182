// A Table in the form of hipBLASLt's tuning file, as gemmsmith-bench writes it: a version line, then a header
// and a row for each winner. Beside hipBLASLt's columns, a row ends with `table_key,solution_name,device`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "gemmsmith/table.hpp"

namespace gemmsmith {

inline constexpr std::string_view kRevisionLabel = "Git Version: ";
/// It stands where hipBLASLt expects its own revision, so that hipBLASLt ignores the file.
inline constexpr std::string_view kOwnRevision = "gemmsmith-tuning-1";

constexpr bool is_own_revision(std::string_view revision) { return revision.starts_with("gemmsmith"); }

/// Far above hipBLASLt's indices, so that neither library takes the other's for its own.
inline constexpr std::int64_t kLeastSolutionIndex = 100'000'000;

/// A positive `int` that follows from the solution's name alone.
std::int64_t solution_index(std::string_view solution_name);

/// Whether the text starts like a tuning file, ours or hipBLASLt's.
bool is_tuning_file(std::string_view text);

/// Of rows for one problem the last is kept. Throws InputError for hipBLASLt's own files.
Table parse_tuning_table(std::string_view text, const std::string& name);

}  // namespace gemmsmith

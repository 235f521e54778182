// Finding the call in a line of a log, among time stamps, rank prefixes and the counts that people add.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "workload/call.hpp"

namespace gemmsmith::workload {

struct LogLine {
  std::string_view format;
  Call (*parse)(const CallText&) = nullptr;
  std::string_view call;     ///< It is empty for the heading of a counted log.
  std::int64_t repeats = 1;  ///< The count comes from `uniq -c`, or from a last column.
};

std::optional<LogLine> find_call(std::string_view line);

/// Whether a line without a call belongs to a log's own frame, like TunableOp's validators.
bool is_log_heading(std::string_view line);
/// Whether a line that was cut this short could have become a call.
bool may_start_a_call(std::string_view line);
/// The `call_count` of a profile line, else 1.
std::int64_t count_in_profile(std::string_view line);

}  // namespace gemmsmith::workload

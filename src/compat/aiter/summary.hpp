// What `explain` and `analyze` print about aiter's tables.
#pragma once

#include <string>

#include "compat/aiter/tables.hpp"

namespace gemmsmith::aiter {

/// Lists the rows of `explain_choices`, and then the faults of the tables.
std::string choices_text(const io::Sheet& choices, const Tables& tables);
std::string choices_json(const io::Sheet& choices, const Tables& tables);

/// `unread` are the calls of the log that did not reach the workload.
std::string analysis_text(const Analysis& analysis, const workload::LeftOut& unread, bool has_baseline);
std::string analysis_json(const Analysis& analysis, const workload::LeftOut& unread);

}  // namespace gemmsmith::aiter

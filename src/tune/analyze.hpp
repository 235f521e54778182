#pragma once

#include "report/analysis.hpp"
#include "tune/journal.hpp"

namespace gemmsmith::tune {

/// Gives each job its result from the journals, and adds up the totals. Results of another method, or from
/// other conditions, do not count.
report::Analysis analyze(const JobList& list, const JournalContents& journals);

}  // namespace gemmsmith::tune

#pragma once

#include "compat/hipblaslt/tuning_file.hpp"
#include "report/coverage.hpp"

namespace gemmsmith::hipblaslt {

/// Finds which calls in a log of hipBLASLt ran the solution of their row, under that library's rules. Throws
/// InputError if the log does not record solutions.
report::Coverage coverage_of(const TuningFile& file, const workload::Workload& log);

}  // namespace gemmsmith::hipblaslt

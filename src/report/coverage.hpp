// Which of a program's logged calls ran the solution that a table has for them.
#pragma once

#include <cstdint>

#include "gemmsmith/table.hpp"
#include "io/sheet.hpp"
#include "workload/workload.hpp"

namespace gemmsmith::report {

struct Coverage {
  std::int64_t applied = 0;
  std::int64_t untuned = 0;  ///< Calls that the table has no row for.
  std::int64_t missed = 0;   ///< Calls that it has a row for, and that did not take it.
  io::Sheet problems;        ///< A row for each problem and way in which it was served.

  /// Counts calls of one problem that ran one solution. `reason` is empty if that was their row's.
  void add(const Problem& problem, std::int64_t count, const std::string& solution,
           std::optional<std::int64_t> row_m, const std::string& reason);
};

/// Throws InputError if some calls come from a log that does not record solutions.
Coverage coverage_of(const Table& table, const workload::Workload& log);

}  // namespace gemmsmith::report

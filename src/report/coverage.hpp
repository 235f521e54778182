// Which of a program's logged calls ran the solution that a table has for them.
#pragma once

#include <cstdint>

#include "formats/hipblaslt/tuning_file.hpp"
#include "formats/sheet.hpp"
#include "formats/workload.hpp"
#include "gemmsmith/table.hpp"

namespace gemmsmith::tune {

struct Coverage {
  /// Throws InputError if some calls come from a log that does not record solutions.
  Coverage(const Table& table, const formats::Workload& log);
  /// The same for a log of hipBLASLt, under that library's rules.
  Coverage(const formats::hipblaslt::TuningFile& file, const formats::Workload& log);

  std::int64_t applied = 0;
  std::int64_t untuned = 0;  ///< Calls that the table has no row for.
  std::int64_t missed = 0;   ///< Calls that it has a row for, and that did not take it.
  formats::Sheet problems;   ///< A row for each problem and way in which it was served.

 private:
  void add(const Problem& problem, std::int64_t count, const std::string& solution,
           std::optional<std::int64_t> row_m, const std::string& reason);
};

}  // namespace gemmsmith::tune

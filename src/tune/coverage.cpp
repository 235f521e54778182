#include "tune/coverage.hpp"

#include "core/extent.hpp"
#include "core/refuse.hpp"
#include "formats/problem_cells.hpp"
#include "runtime/call_record.hpp"
#include "runtime/selection.hpp"
#include "tune/job.hpp"

namespace gemmsmith::tune {
namespace {

/// A table is often tuned with a promise that the program then does not make.
std::string why_no_row(const Table& table, const Problem& problem, const std::string& device) {
  Problem other = problem;
  other.constant_weights = !problem.constant_weights;
  std::string reason = consult(table, problem, device).why_not;
  if (table.find(device, other) != nullptr)
    return reason + (other.constant_weights ? "; it has one with constant_weights"
                                            : "; it has one without constant_weights");
  return table.find(device, swizzled_twin(problem)) != nullptr ? reason + "; it has one for packed weights"
                                                               : reason;
}

/// Empty if the call took the row.
std::string why_missed(const TableRow& row, const formats::Served& served) {
  if (served.source == Source::forced) return "the program forced its solution";
  const bool kept = served.solution == kVendorsChoice && keeps_vendors_choice(row);
  if (served.source == Source::table && (served.solution == row.solution || kept)) return "";
  if (!served.passed_over.empty()) return served.passed_over;
  return served.source == Source::table
             ? "another table, or a shipped one, was used: check GEMMSMITH_TABLE"
             : "the table was not loaded: set GEMMSMITH_TABLE, or use gemmsmith run";
}

}  // namespace

Coverage::Coverage(const Table& table, const formats::Workload& log) {
  for (const formats::Workload::Entry& entry : log.entries()) {
    if (entry.served.empty())
      refuse(
          "the log does not say which solutions ran; record one by running the program with "
          "GEMMSMITH_LOG=FILE, or under gemmsmith run --log FILE");
    for (const auto& [served, count] : entry.served) {
      const TableRow* const row = table.find(served.device, entry.problem);
      const std::string reason =
          row != nullptr ? why_missed(*row, served) : why_no_row(table, entry.problem, served.device);
      std::int64_t& with_row = reason.empty() ? applied : missed;
      std::int64_t& total = row != nullptr ? with_row : untuned;
      total = saturating_fma(1, total, count);
      problems.push_back(formats::joined(formats::problem_cells(entry.problem),
                                         {{"count", count},
                                          {"applied", reason.empty()},
                                          {"row_m", row != nullptr ? formats::Cell(row->m) : formats::Cell()},
                                          {"solution", served.solution},
                                          {"reason", reason}}));
    }
  }
}

}  // namespace gemmsmith::tune

#include "report/coverage.hpp"

#include <algorithm>

#include "core/extent.hpp"
#include "core/refuse.hpp"
#include "intercept/route.hpp"
#include "io/problem_cells.hpp"
#include "runtime/call_record.hpp"
#include "runtime/selection.hpp"
#include "workload/job.hpp"

namespace gemmsmith::report {
namespace {

/// A table is often tuned with a promise that the program then does not make.
std::string why_no_row(const Table& table, const Problem& problem, const std::string& device) {
  Problem other = problem;
  other.constant_weights = !problem.constant_weights;
  std::string reason = consult(table, problem, device).why_not;
  if (table.find(device, other) != nullptr)
    return reason + (other.constant_weights ? "; it has one with constant_weights"
                                            : "; it has one without constant_weights");
  return table.find(device, workload::swizzled_twin(problem)) != nullptr
             ? reason + "; it has one for packed weights"
             : reason;
}

/// Returns an empty text if the call took the row.
std::string why_missed(const TableRow& row, const workload::Served& served) {
  if (served.source == Source::forced) return "the program forced its solution";
  const bool kept = served.solution == kVendorsChoice && keeps_vendors_choice(row);
  if (served.source == Source::table && (served.solution == row.solution || kept)) return "";
  if (!served.passed_over.empty()) return served.passed_over;
  return served.source == Source::table
             ? "another table, or a shipped one, was used: check GEMMSMITH_TABLE"
             : "the table was not loaded: set GEMMSMITH_TABLE, or use gemmsmith run";
}

}  // namespace

void Coverage::add(const Problem& problem, std::int64_t count, const std::string& solution,
                   std::optional<std::int64_t> row_m, const std::string& reason) {
  std::int64_t& with_row = reason.empty() ? applied : missed;
  std::int64_t& total = row_m ? with_row : untuned;
  total = saturating_fma(1, total, count);
  problems.push_back(io::joined(io::problem_cells(problem), {{"count", count},
                                                             {"applied", reason.empty()},
                                                             {"row_m", row_m ? io::Cell(*row_m) : io::Cell()},
                                                             {"solution", solution},
                                                             {"reason", reason}}));
}

Coverage coverage_of(const Table& table, const workload::Workload& log) {
  Coverage coverage;
  for (const workload::Workload::Entry& entry : log.entries()) {
    if (entry.served.empty() || entry.served.begin()->first.device == workload::kHipblasltDevice)
      refuse(
          "the log does not say which solutions ran; record one by running the program with "
          "GEMMSMITH_LOG=FILE, or under gemmsmith run --log FILE");
    for (const auto& [served, count] : entry.served) {
      const TableRow* const row = table.find(served.device, entry.problem);
      const std::string reason =
          row != nullptr ? why_missed(*row, served) : why_no_row(table, entry.problem, served.device);
      // A row that `run` may not serve, or that yields to the model, is as good as none.
      const bool has_row = row != nullptr && reason != kOutgrown &&
                           (reason.empty() || reason != intercept::why_unproven(*row, entry.problem));
      coverage.add(entry.problem, count, served.solution, has_row ? std::optional(row->m) : std::nullopt,
                   reason);
    }
  }
  return coverage;
}

}  // namespace gemmsmith::report

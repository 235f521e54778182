#include "tune/coverage.hpp"

#include <algorithm>

#include "core/extent.hpp"
#include "core/refuse.hpp"
#include "core/text.hpp"
#include "formats/problem_cells.hpp"
#include "intercept/route.hpp"
#include "runtime/call_record.hpp"
#include "runtime/selection.hpp"
#include "tune/job.hpp"

namespace gemmsmith::tune {
namespace {

namespace hipblaslt = formats::hipblaslt;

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

/// A row of a tuning file.
struct Override {
  Problem problem;
  std::string index;
};

/// By key, each list in the order in which the library tries it.
std::map<std::string, std::vector<Override>> overrides_of(const hipblaslt::TuningFile& file) {
  std::map<std::string, std::vector<Override>> overrides;
  for (auto row = file.rows.rbegin(); row != file.rows.rend(); ++row) {
    try {
      const hipblaslt::Call call = hipblaslt::Call::of(hipblaslt::fields_of(*row));
      overrides[override_key(call, file.positional)].push_back(
          {hipblaslt::as_logged(call.problem()), std::string(hipblaslt::value_in(*row, "solution_index"))});
    } catch (const Unsupported&) {
      // The log's calls of this kind were left out too.
      continue;
    }
  }
  return overrides;
}

/// Empty if the call ran its own row's solution, or, having none, that of a row with its key.
std::string why_missed(const std::vector<Override>& rows, const Problem& problem, const std::string& index,
                       const std::string& revision) {
  const auto own = std::ranges::find(rows, hipblaslt::as_logged(problem), &Override::problem);
  const bool ran_a_row = std::ranges::count(rows, index, &Override::index) > 0;
  if (own == rows.end() ? ran_a_row : own->index == index) return "";
  if (own != rows.end() && !hipblaslt::can_override(to_integer<std::int64_t>(own->index).value_or(0)))
    return fmt::format("the row has {}, and hipBLASLt follows only rows with an index from 1 up", own->index);
  if (ran_a_row) return fmt::format("another problem's row has the same key, and came before {}", own->index);
  return fmt::format(
      "the row has {}: the file was not loaded, the library is not {}, or the program names its algorithm",
      (own == rows.end() ? rows.front() : *own).index, revision);
}

}  // namespace

Coverage::Coverage(const hipblaslt::TuningFile& file, const formats::Workload& log) {
  const auto overrides = overrides_of(file);
  for (const formats::Workload::Entry& entry : log.entries()) {
    if (entry.served.empty())
      refuse(
          "the log does not say which solutions ran; record one with HIPBLASLT_LOG_MASK=32, on ROCm 6.4 or "
          "later");
    const auto rows =
        overrides.find(override_key(hipblaslt::Call::of(entry.problem, entry.bench_line), file.positional));
    const bool has_row = rows != overrides.end();
    for (const auto& [served, count] : entry.served) {
      add(entry.problem, count, served.solution, has_row ? std::optional(entry.problem.m) : std::nullopt,
          has_row ? why_missed(rows->second, entry.problem, served.solution, file.revision)
                  : "the file has no row with this key, which holds the exact number of tokens");
    }
  }
}

void Coverage::add(const Problem& problem, std::int64_t count, const std::string& solution,
                   std::optional<std::int64_t> row_m, const std::string& reason) {
  std::int64_t& with_row = reason.empty() ? applied : missed;
  std::int64_t& total = row_m ? with_row : untuned;
  total = saturating_fma(1, total, count);
  problems.push_back(formats::joined(formats::problem_cells(problem),
                                     {{"count", count},
                                      {"applied", reason.empty()},
                                      {"row_m", row_m ? formats::Cell(*row_m) : formats::Cell()},
                                      {"solution", solution},
                                      {"reason", reason}}));
}

Coverage::Coverage(const Table& table, const formats::Workload& log) {
  for (const formats::Workload::Entry& entry : log.entries()) {
    if (entry.served.empty() || entry.served.begin()->first.device == formats::kHipblasltDevice)
      refuse(
          "the log does not say which solutions ran; record one by running the program with "
          "GEMMSMITH_LOG=FILE, or under gemmsmith run --log FILE");
    for (const auto& [served, count] : entry.served) {
      const TableRow* const row = table.find(served.device, entry.problem);
      const std::string reason =
          row != nullptr ? why_missed(*row, served) : why_no_row(table, entry.problem, served.device);
      // A row that `run` may not serve is as good as none.
      const bool has_row =
          row != nullptr && (reason.empty() || reason != intercept::why_unproven(*row, entry.problem));
      add(entry.problem, count, served.solution, has_row ? std::optional(row->m) : std::nullopt, reason);
    }
  }
}

}  // namespace gemmsmith::tune

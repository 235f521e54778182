#include "compat/hipblaslt/coverage.hpp"

#include <algorithm>
#include <map>

#include "core/refuse.hpp"
#include "core/text.hpp"

namespace gemmsmith::hipblaslt {
namespace {

/// A row of a tuning file.
struct Override {
  Problem problem;
  std::string index;
};

/// Groups the rows by key, each list in the order in which the library tries it.
std::map<std::string, std::vector<Override>> overrides_of(const TuningFile& file) {
  std::map<std::string, std::vector<Override>> overrides;
  for (auto row = file.rows.rbegin(); row != file.rows.rend(); ++row) {
    try {
      const workload::HipblasltCall call = workload::HipblasltCall::of(io::fields_of(*row));
      overrides[override_key(call, file.positional)].push_back(
          {as_logged(call.problem()), std::string(io::value_in(*row, "solution_index"))});
    } catch (const Unsupported&) {
      // The log's calls of this kind were left out too.
      continue;
    }
  }
  return overrides;
}

/// Returns an empty text if the call ran its own row's solution, or, having none, that of a row with its key.
std::string why_missed(const std::vector<Override>& rows, const Problem& problem, const std::string& index,
                       const std::string& revision) {
  const auto own = std::ranges::find(rows, as_logged(problem), &Override::problem);
  const bool ran_a_row = std::ranges::count(rows, index, &Override::index) > 0;
  if (own == rows.end() ? ran_a_row : own->index == index) return "";
  if (own != rows.end() && !can_override(to_integer<std::int64_t>(own->index).value_or(0)))
    return fmt::format("the row has {}, and hipBLASLt follows only rows with an index from 1 up", own->index);
  if (ran_a_row) return fmt::format("another problem's row has the same key, and came before {}", own->index);
  return fmt::format(
      "the row has {}: the file was not loaded, the library is not {}, or the program names its algorithm",
      (own == rows.end() ? rows.front() : *own).index, revision);
}

}  // namespace

report::Coverage coverage_of(const TuningFile& file, const workload::Workload& log) {
  report::Coverage coverage;
  const auto overrides = overrides_of(file);
  for (const workload::Workload::Entry& entry : log.entries()) {
    if (entry.served.empty())
      refuse(
          "the log does not say which solutions ran; record one with HIPBLASLT_LOG_MASK=32, on ROCm 6.4 or "
          "later");
    const auto rows =
        !workload::why_no_blas_call(entry.problem).empty()
            ? overrides.end()
            : overrides.find(override_key(workload::HipblasltCall::of(entry.problem, entry.bench_line),
                                          file.positional));
    const bool has_row = rows != overrides.end();
    for (const auto& [served, count] : entry.served) {
      coverage.add(entry.problem, count, served.solution,
                   has_row ? std::optional(entry.problem.m) : std::nullopt,
                   has_row ? why_missed(rows->second, entry.problem, served.solution, file.revision)
                           : "the file has no row with this key, which holds the exact number of tokens");
    }
  }
  return coverage;
}

}  // namespace gemmsmith::hipblaslt

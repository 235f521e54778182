#include "compat/quicktune/result_csv.hpp"

#include <array>
#include <cmath>
#include <map>

#include "core/extent.hpp"
#include "core/refuse.hpp"
#include "io/csv.hpp"
#include "io/problem_cells.hpp"
#include "io/text.hpp"
#include "workload/type_names.hpp"

namespace gemmsmith::quicktune {
namespace {

/// All that a result's row says about its problem.
constexpr std::array<std::string_view, 11> kProblemColumns{
    "m", "n", "k", "lda", "ldb", "ldc", "ldd", "a_type", "b_type", "c_type", "d_type"};
constexpr std::string_view kLatencyHeader =
    "count,baseline_latency(us),baseline_solution_idx,tuned_latency(us),tuned_solution_idx,baseline/tuned";

/// Prints as Python does for a float of a few digits.
std::string python_text(double number) {
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string latency_cells(const Result& result) {
  if (!result.is_matched) return fmt::format("{},no_match,no_match,no_match,no_match,no_match", result.count);
  const auto printed = [](const Latency& latency) {
    return to_real(fmt::format("{:g}", latency.us)).value_or(0);
  };
  const auto cells = [&](const Latency& latency) {
    return (latency.us > 0 ? python_text(printed(latency)) : "-1") + ',' + latency.index;
  };
  const double ratio =
      result.ok() ? std::round(1e4 * printed(result.baseline) / printed(result.tuned)) / 100 : 0;
  return fmt::format("{},{},{},{}", result.count, cells(result.baseline), cells(result.tuned),
                     result.ok() ? python_text(ratio) + '%' : "N/A");
}

const char* status_of(const Result& result) {
  if (result.baseline.us > 0) return result.ok() ? "SUCCESS" : "TUNING_FAILED";
  return result.tuned.us > 0 ? "BASELINE_FAILED" : "BOTH_FAILED";
}

Latency latency_in(const io::Fields& row, std::string_view time, std::string_view index) {
  if (!row.has({time})) refuse("{} is missing", time);
  const Latency latency{row.number({time}, 0), std::string(row.text({index}))};
  if (!std::isfinite(latency.us)) refuse("{} is {}, but must be finite", time, latency.us);
  const auto is_plain = [](char c) { return is_digit(c) || c == '_' || (c >= 'A' && c <= 'Z'); };
  if (!to_integer<std::int64_t>(latency.index) && !std::ranges::all_of(latency.index, is_plain))
    refuse("{} is {}, but must be a solution's index", index, excerpt(latency.index));
  return latency;
}

std::string signature_of(const io::Fields& row, const std::vector<std::string_view>& names) {
  std::string signature;
  for (const std::string_view name : names) {
    signature += name.ends_with("_type")
                     ? std::string(workload::rocm_name_of(workload::type_in(row, {name}, DType::f16)))
                     : std::to_string(row.size({name}));
    signature += ',';
  }
  return signature;
}

/// Problems that the columns do not tell apart are in the order of the log, or else differ in their counts.
void match(const std::vector<Result*>& problems, const std::vector<Result>& rows) {
  for (std::size_t i = 0; i < problems.size(); ++i) {
    auto row = rows.end();
    if (problems.size() == rows.size()) {
      row = rows.begin() + static_cast<std::ptrdiff_t>(i);
    } else if (problems.size() == 1) {
      row =
          std::ranges::max_element(rows, {}, [](const Result& each) { return each.ok() ? each.count : -1; });
    } else if (std::ranges::count(rows, problems[i]->count, &Result::count) == 1) {
      row = std::ranges::find(rows, problems[i]->count, &Result::count);
    }
    if (row != rows.end()) *problems[i] = {problems[i]->call, problems[i]->count, row->baseline, row->tuned};
  }
}

io::Sheet sheet_of(const Analysis& analysis) {
  io::Sheet sheet;
  for (const auto& result : analysis.results) {
    const auto if_ok = [&](double number) { return result.ok() ? io::Cell(number) : io::Cell(); };
    const char* const failure = result.is_matched ? "failed" : "no match";
    sheet.push_back(io::joined(io::problem_cells(result.call.problem()),
                               {{"count", result.count},
                                {"baseline_us", if_ok(result.baseline.us)},
                                {"tuned_us", if_ok(result.tuned.us)},
                                {"speedup", if_ok(result.baseline.us / result.tuned.us)},
                                {"share", if_ok(result.total_us(result.tuned) / analysis.tuned_us)},
                                {"solution", result.tuned.index},
                                {"status", result.ok() ? "ok" : failure}}));
  }
  return sheet;
}

double speedup_of(const Analysis& analysis) {
  return analysis.tuned_us > 0 ? analysis.baseline_us / analysis.tuned_us : 0;
}

}  // namespace

std::string result_csv(const std::vector<Result>& results) {
  std::string text = fmt::format("{},{},status\r\n", fmt::join(kProblemColumns, ","), kLatencyHeader);
  for (const Result& result : results) {
    const io::Columns columns = result.call.columns();
    for (const std::string_view name : kProblemColumns)
      text.append(io::value_in(columns, name)).push_back(',');
    text += fmt::format("{},{}\r\n", latency_cells(result), status_of(result));
  }
  return text;
}

Analysis::Analysis(const workload::Workload& log, const std::filesystem::path& csv_path,
                   const workload::LeftOut& unread)
    : left_out(unread), unread_calls_(unread.calls()) {
  std::vector<std::string_view> names;
  std::map<std::string, std::vector<Result>> rows;
  io::read_csv(csv_path, {"m", "n", "k", "baseline_latency(us)", "tuned_latency(us)"},
               [&](const io::Fields& row, std::int64_t) {
                 if (rows.empty())
                   std::ranges::copy_if(kProblemColumns, std::back_inserter(names),
                                        [&](auto name) { return row.has({name}); });
                 rows[signature_of(row, names)].push_back(
                     {.count = row.size({"count"}, 0),
                      .baseline = latency_in(row, "baseline_latency(us)", "baseline_solution_idx"),
                      .tuned = latency_in(row, "tuned_latency(us)", "tuned_solution_idx")});
               });
  if (rows.empty()) refuse("{}: has no rows", csv_path.string());

  for (const workload::Workload::Entry& entry : log.entries())
    results.push_back({.call = workload::HipblasltCall::of(entry.problem, entry.bench_line),
                       .count = entry.count,
                       .is_matched = false});
  std::map<std::string, std::vector<Result*>> problems;
  for (Result& result : results)
    problems[signature_of(io::fields_of(result.call.columns()), names)].push_back(&result);
  for (const auto& [signature, alike] : problems) match(alike, rows[signature]);

  std::ranges::stable_sort(results, {}, [](const Result& each) { return -each.total_us(each.baseline); });
  for (const Result& result : results) {
    baseline_us += result.total_us(result.baseline);
    tuned_us += result.total_us(result.tuned);
    if (result.ok()) {
      covered_calls = saturating_fma(1, covered_calls, result.count);
    } else {
      left_out.add(result.is_matched ? "failed" : "no match", result.count);
    }
  }
}

std::string Analysis::csv() const {
  std::string text = fmt::format(
      "m,n,k,{},total_baseline_time(us),total_tuned_time(us),baseline_time_percent,tuned_time_percent\r\n",
      kLatencyHeader);
  for (const Result& result : results) {
    const workload::BlasCall& blas = result.call.blas;
    const double before = result.total_us(result.baseline);
    const double after = result.total_us(result.tuned);
    text += fmt::format("{},{},{},{},{:.3f},{:.3f},{:.2f},{:.2f}\r\n", blas.m, blas.n, blas.k,
                        latency_cells(result), before, after, before > 0 ? 100 * before / baseline_us : 0,
                        after > 0 ? 100 * after / tuned_us : 0);
  }
  if (unread_calls_ > 0)
    text += fmt::format("-,-,-,{0},{1},{1},{1},{1},{1},0.000,0.000,0.00,0.00\r\n", unread_calls_, "left_out");
  return text + fmt::format("-,-,-,-,-,-,-,-,-,{:.3f},{:.3f},100.00,100.00\r\n", baseline_us, tuned_us);
}

std::string to_text(const Analysis& analysis) {
  const double speedup = speedup_of(analysis);
  return fmt::format("{}\nGemm Speedup: {}\nTotal baseline time: {:.3f} us, Total tuned time: {:.3f} us\n{}",
                     io::to_text(sheet_of(analysis), {"m", "n", "k", "dtype", "count", "baseline_us",
                                                      "tuned_us", "speedup", "share", "status", "solution"}),
                     speedup > 0 ? fmt::format("{:.2f}x", speedup) : "N/A", analysis.baseline_us,
                     analysis.tuned_us, analysis.left_out.remark(analysis.covered_calls));
}

std::string to_json(const Analysis& analysis) {
  const double speedup = speedup_of(analysis);
  return io::to_json(
      {{"speedup", speedup > 0 ? io::Cell(speedup) : io::Cell()}, {"measured_calls", analysis.covered_calls}},
      {{"problems", sheet_of(analysis)}, {"left_out", analysis.left_out.sheet()}});
}

}  // namespace gemmsmith::quicktune

#include "compat/aiter/summary.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace gemmsmith::aiter {
namespace {

constexpr std::size_t kFaultsShown = 30;

io::Sheet faults_of(const Tables& tables) {
  io::Sheet faults;
  for (const auto& [where, kind, cause] : tables.faults())
    faults.push_back({{"kind", kind}, {"where", where}, {"cause", cause}});
  return faults;
}

workload::LeftOut all_left_out(const Analysis& analysis, workload::LeftOut unread) {
  for (const auto& [reason, calls] : analysis.left_out.by_reason) unread.add(reason, calls);
  return unread;
}

}  // namespace

std::string choices_text(const io::Sheet& choices, const Tables& tables) {
  io::Sheet faults = faults_of(tables);
  const std::size_t all = faults.size();
  faults.resize(std::min(all, kFaultsShown));
  return fmt::format("{}{}Faults in the table: {}{}\n{}",
                     io::to_text(choices, {"m", "n", "k", "dtype", "gpu", "row_m", "tile", "k_slices",
                                           "is_tuned", "measured_us", "solution", "where", "note"}),
                     choices.empty() ? "" : "\n", all,
                     all > faults.size() ? ", which --json lists in full" : "",
                     io::to_text(faults, {"kind", "where", "cause"}));
}

std::string choices_json(const io::Sheet& choices, const Tables& tables) {
  return io::to_json({}, {{"problems", choices}, {"faults", faults_of(tables)}});
}

std::string analysis_text(const Analysis& analysis, const workload::LeftOut& unread, bool has_baseline) {
  return fmt::format(
      "{}\n{} of {} calls have a row. The times are aiter's own, at row_m.{}\n{}",
      io::to_text(analysis.problems, {"m", "n", "k", "dtype", "gpu", "count", "row_m", "baseline_us",
                                      "tuned_us", "speedup", "tflops", "of_roofline", "status", "solution"}),
      analysis.covered_calls, analysis.calls,
      analysis.speedup ? fmt::format(" Speedup {:.3f}x, weighted by calls.", *analysis.speedup) : "",
      all_left_out(analysis, unread).remark(has_baseline ? analysis.compared_calls : analysis.calls));
}

std::string analysis_json(const Analysis& analysis, const workload::LeftOut& unread) {
  return io::to_json({{"speedup", analysis.speedup ? io::Cell(*analysis.speedup) : io::Cell()},
                      {"calls", analysis.calls},
                      {"covered", analysis.covered_calls}},
                     {{"problems", analysis.problems}, {"left_out", all_left_out(analysis, unread).sheet()}});
}

}  // namespace gemmsmith::aiter

// An analysis for the terminal, and as JSON.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/text.hpp"
#include "io/problem_cells.hpp"
#include "report/analysis.hpp"

namespace gemmsmith::report {
namespace {

using io::Cell;
using io::Sheet;

constexpr std::size_t kMostTroubles = 20;

Cell cell_of(std::optional<double> number) { return number ? Cell(*number) : Cell(); }

/// The rows of the problems that take the most time, in the workload's order.
Sheet heaviest_rows(const Analysis& analysis, std::size_t most) {
  Sheet rows = analysis.sheet();
  std::vector<std::size_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t index) {
    const Finding& finding = analysis.findings[index];
    return finding.ok() ? -finding.calls() * finding.result->tuned.us : 1;
  });
  order.resize(std::min(order.size(), most));
  std::ranges::sort(order);
  Sheet kept;
  for (const std::size_t index : order) {
    const std::string groups = io::groups_label(analysis.findings[index].job.problem);
    kept.push_back(io::joined(std::move(rows[index]), {{"groups", std::string(strip_blanks(groups))}}));
  }
  return kept;
}

std::string problem_table(const Analysis& analysis, std::size_t most) {
  std::vector<std::string_view> columns{
      "m",        "n",       "k",           "groups",           "dtype", "count",      "baseline_us",
      "tuned_us", "speedup", "swizzled_us", "swizzled_speedup", "share", "of_roofline"};
  if (!analysis.own_against_vendor().empty())
    columns.insert(columns.end(), {"own_us", "vendor_us", "own_vs_vendor"});
  columns.insert(columns.end(),
                 {"trace_us", "trace_vs_tuned", "share_of_trace", "scale_layout", "status", "solution"});
  std::string text = io::to_text(heaviest_rows(analysis, most), columns);
  if (analysis.findings.size() > most)
    text +=
        fmt::format("and {} more problems, which gemmsmith analyze lists\n", analysis.findings.size() - most);
  return text;
}

std::string section(std::string_view title, const Sheet& sheet) {
  if (sheet.empty()) return "";
  std::vector<std::string_view> columns;
  for (const auto& [name, cell] : sheet.front()) columns.emplace_back(name);
  return fmt::format("\n{}\n{}", title, io::to_text(sheet, columns));
}

}  // namespace

std::string headline(const Analysis& analysis) {
  std::string text = fmt::format("{} of {} problems measured and checked on {}", analysis.measured,
                                 analysis.findings.size(), analysis.device);
  if (analysis.failed > 0) text += fmt::format(", {} failed", analysis.failed);
  if (analysis.failed_swizzled > 0)
    text += fmt::format(", {} failed when swizzled", analysis.failed_swizzled);
  if (analysis.not_reached > 0) text += fmt::format(", {} not reached", analysis.not_reached);
  text += '.';
  if (const auto speedup = analysis.speedup()) {
    text += fmt::format(" Overall speedup {:.3f}x, weighted by calls: from {} ms to {} ms.", *speedup,
                        io::to_text(analysis.baseline_us / 1e3), io::to_text(analysis.tuned_us / 1e3));
  }
  if (const auto speedup = analysis.swizzled_speedup()) {
    const auto problems = std::ranges::count_if(
        analysis.findings, [](const Finding& each) { return each.ok() && each.swizzled; });
    text += fmt::format(" With swizzled weights {:.3f}x, on {} of the problems.", *speedup, problems);
  }
  return text + '\n' + analysis.left_out.remark(analysis.measured_calls);
}

std::string to_text(const Analysis& analysis, std::size_t most_problems) {
  Sheet troubles = analysis.troubles;
  troubles.resize(std::min(troubles.size(), kMostTroubles));
  return problem_table(analysis, most_problems) +
         section("Speed of our best kernel relative to the vendor's best:", analysis.own_against_vendor()) +
         section("Row-major activation scales, read as they are (aqrm) or transposed first:",
                 analysis.scale_layouts()) +
         section(fmt::format("Failures ({} of {}):", troubles.size(), analysis.troubles.size()), troubles) +
         '\n' + headline(analysis) + analysis.trace.remark(analysis.device);
}

std::string to_json(const Analysis& analysis) {
  return io::to_json(io::joined({{"speedup", cell_of(analysis.speedup())},
                                 {"swizzled_speedup", cell_of(analysis.swizzled_speedup())},
                                 {"device", analysis.device},
                                 {"measured", analysis.measured},
                                 {"failed", analysis.failed},
                                 {"not_reached", analysis.not_reached},
                                 {"measured_calls", analysis.measured_calls},
                                 {"tuning_seconds", analysis.tuning_seconds}},
                                analysis.trace.cells()),
                     {{"problems", analysis.sheet()},
                      {"own_vs_vendor", analysis.own_against_vendor()},
                      {"scale_layouts", analysis.scale_layouts()},
                      {"left_out", analysis.left_out.sheet()},
                      {"failures", analysis.troubles}});
}

}  // namespace gemmsmith::report

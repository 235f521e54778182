#include "bench/summary.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "bench/efficiency.hpp"
#include "io/problem_cells.hpp"
#include "measure/timer.hpp"

namespace gemmsmith::bench {
namespace {

using io::Cell;
using io::Record;
using io::Sheet;

constexpr double kSlowSpeed = 0.93;

std::string shape_of(const Problem& problem) {
  return fmt::format("{}x{}x{}{}", problem.m, problem.n, problem.k, io::groups_label(problem));
}

std::optional<double> us_of(const BenchResult& result, Column column) {
  const Measurement* measurement = result.find(column);
  return measurement != nullptr ? std::optional(measurement->timing.us) : std::nullopt;
}

Cell cell_of(std::optional<double> number) { return number ? Cell(*number) : Cell(); }

std::optional<double> ratio(std::optional<double> above, std::optional<double> below) {
  return above && below && *below > 0 ? std::optional(*above / *below) : std::nullopt;
}

double median_of(const std::vector<double>& numbers) { return measure::quantile(numbers, 0.5); }

/// Adds nothing if no problem of the band has both times.
template <typename Time>
void add_summary(Sheet& sheet, std::span<const BenchResult> results, workload::Band band,
                 std::string_view name, Column against, Time time_of) {
  std::int64_t count = 0;
  double logs = 0;
  double worst = HUGE_VAL;
  const BenchResult* worst_result = nullptr;
  for (const BenchResult& result : results) {
    const std::optional<double> speed = ratio(us_of(result, against), time_of(result));
    if (workload::band_of(result.problem.m) != band || !speed) continue;
    ++count;
    logs += std::log(*speed);
    if (*speed < worst) worst_result = &result;
    worst = std::min(worst, *speed);
  }
  if (worst_result == nullptr) return;
  sheet.push_back({{"band", std::string(name_of(band))},
                   {"column", std::string(name)},
                   {"against", std::string(name_of(against))},
                   {"problems", count},
                   {"mean", std::exp(logs / static_cast<double>(count))},
                   {"worst", worst},
                   {"worst_shape", shape_of(worst_result->problem)}});
}

Record row_of(const BenchResult& result) {
  const Measurement* tuned = result.find(Column::tuned);
  Record row{{"m", result.problem.m},
             {"n", result.problem.n},
             {"k", result.problem.k},
             {"limit", result.limit_us},
             {"speed", cell_of(ratio(us_of(result, Column::peer_best), us_of(result, Column::tuned)))},
             {"check", std::string(result.verified() ? "ok" : "FAILED")},
             {"solution", tuned != nullptr ? Cell(tuned->solution.name()) : Cell()}};
  if (result.problem.grouped()) {
    row.emplace_back(result.problem.routed() ? "experts" : "groups", result.problem.batch);
    row.emplace_back("of_limit", cell_of(ratio(result.limit_us, us_of(result, Column::tuned))));
  }
  if (result.problem.routed()) row.emplace_back("top_k", result.problem.experts.top);
  for (const auto& [column, measurement] : result.columns)
    row.emplace_back(name_of(column), measurement.timing.us);
  return row;
}

/// All that competed for one problem, fastest first.
std::string describe_candidates(const BenchResult& result) {
  std::vector<Measurement> timed = result.own_candidates;
  timed.insert(timed.end(), result.peer_candidates.begin(), result.peer_candidates.end());
  std::erase_if(timed, [](const Measurement& each) { return !each.timing.error.empty(); });
  std::ranges::sort(timed, {}, [](const Measurement& each) { return each.timing.us; });
  Sheet sheet;
  for (const Measurement& each : timed) {
    sheet.push_back({{"us", each.timing.us},
                     {"predicted", each.predicted_us > 0 ? Cell(each.predicted_us) : Cell()},
                     {"solution", each.solution.name()}});
  }
  return fmt::format("The first pass of {}\n", shape_of(result.problem)) +
         io::to_text(sheet, {"us", "predicted", "solution"}) + "\n";
}

std::string describe_noise(std::span<const BenchResult> results) {
  std::vector<double> spreads;
  std::vector<double> repeats;
  for (const BenchResult& result : results) {
    const Measurement* tuned = result.find(Column::tuned);
    if (tuned == nullptr) continue;
    spreads.push_back(100 * tuned->timing.spread);
    repeats.push_back(100 * result.repeat_difference);
  }
  if (spreads.empty()) return "";
  return fmt::format(
      "Noise of tuned: the two passes differ by {:.1f}% (median; at most {:.1f}%), the rounds of one by "
      "{:.1f}% (at most {:.1f}%)\n",
      median_of(repeats), std::ranges::max(repeats), median_of(spreads), std::ranges::max(spreads));
}

std::string describe_host_time(std::span<const BenchResult> results) {
  std::vector<double> ours;
  std::vector<double> theirs;
  for (const BenchResult& result : results) {
    if (result.host_us) ours.push_back(*result.host_us);
    if (result.peer_host_us) theirs.push_back(*result.peer_host_us);
  }
  if (ours.empty()) return "";
  return fmt::format("Host time of one launch: {:.2f} us{}\n", median_of(ours),
                     theirs.empty() ? "" : fmt::format(", the peer's {:.2f} us", median_of(theirs)));
}

std::string describe_remarks(std::span<const BenchResult> results) {
  std::map<std::string, std::vector<std::string>> shapes_by_note;
  std::string faults;
  for (const BenchResult& result : results) {
    for (const std::string& note : result.notes) shapes_by_note[note].push_back(shape_of(result.problem));
    for (const std::string& fault : result.faults)
      faults += fmt::format("FAILED {}: {}\n", shape_of(result.problem), fault);
  }
  std::string notes;
  for (const auto& [note, shapes] : shapes_by_note)
    notes += fmt::format("Note ({}): {}\n",
                         shapes.size() == 1 ? shapes[0] : fmt::format("{} problems", shapes.size()), note);
  return notes + faults;
}

}  // namespace

Sheet summarize_bands(std::span<const BenchResult> results) {
  const bool has_peer = std::ranges::any_of(
      results, [](const BenchResult& each) { return each.columns.contains(Column::peer_best); });
  const Column baseline = has_peer ? Column::peer_best : Column::untuned;
  Sheet sheet;
  for (const workload::Band band : workload::kBands) {
    for (const Column column : {Column::tuned, Column::untuned, Column::constant, Column::packed,
                                Column::spaced, Column::peer_default}) {
      if (column == baseline) continue;
      add_summary(sheet, results, band, name_of(column),
                  column == Column::spaced ? Column::peer_spaced : baseline,
                  [&](const BenchResult& result) { return us_of(result, column); });
    }
    add_summary(sheet, results, band, name_of(Column::invariant), Column::tuned,
                [](const BenchResult& result) { return us_of(result, Column::invariant); });
    add_summary(sheet, results, band, "limit", baseline,
                [](const BenchResult& result) { return result.limit_us; });
  }
  return sheet;
}

Sheet summarize_slow(std::span<const BenchResult> results) {
  Sheet sheet;
  const auto add = [&](std::optional<workload::Band> band) {
    std::int64_t count = 0;
    std::int64_t slow = 0;
    for (const BenchResult& result : results) {
      const auto speed = ratio(us_of(result, Column::peer_best), us_of(result, Column::untuned));
      if (!speed || (band && workload::band_of(result.problem.m) != *band)) continue;
      ++count;
      slow += *speed < kSlowSpeed ? 1 : 0;
    }
    if (count == 0) return;
    sheet.push_back({{"band", std::string(band ? name_of(*band) : "all")},
                     {"problems", count},
                     {"slow", slow},
                     {"share", static_cast<double>(slow) / static_cast<double>(count)}});
  };
  for (const workload::Band band : workload::kBands) add(band);
  add(std::nullopt);
  return sheet;
}

std::string bench_progress(const BenchResult& result, std::size_t done, std::size_t total) {
  std::string line = fmt::format("[{}/{}] {}", done, total, shape_of(result.problem));
  for (const Column column : {Column::tuned, Column::peer_best}) {
    if (const auto us = us_of(result, column))
      line += fmt::format("  {} {} us", name_of(column), io::to_text(Cell(*us)));
  }
  return line + (result.faults.empty() ? "" : "  FAILED " + result.faults.front()) + '\n';
}

std::string bench_text(const Device& device, std::span<const BenchResult> results, bool swept) {
  Sheet rows;
  for (const BenchResult& result : results) rows.push_back(row_of(result));
  std::string text;
  for (const BenchResult& result : results) {
    const bool has_rivals = result.problem.grouped() && result.own_candidates.size() > 1;
    if (swept ? results.size() == 1 : has_rivals) text += describe_candidates(result);
  }
  text += fmt::format("{}, microseconds a launch on cold weights\n", device.name);
  text += io::to_text(
      rows, {"m",       "n",           "k",        "groups", "experts",     "top_k",        "tuned",
             "untuned", "no_stream_k", "constant", "packed", "invariant",   "peer_default", "openblas",
             "onednn",  "peer_best",   "speed",    "spaced", "peer_spaced", "limit",        "of_limit",
             "check",   "solution"});
  if (results.size() > 1) {
    text += "\nRelative speed, as geometric means\n" +
            io::to_text(summarize_bands(results),
                        {"band", "column", "against", "problems", "mean", "worst", "worst_shape"});
    if (const Sheet slow = summarize_slow(results); !slow.empty()) {
      text += fmt::format("\nUntuned speeds below {} of peer_best\n", kSlowSpeed) +
              io::to_text(slow, {"band", "problems", "slow", "share"});
    }
  }
  if (const std::vector<Pick> picks = picks_of(results); picks.size() > 1) text += "\n" + picks_text(picks);
  return text + "\n" + describe_noise(results) + describe_host_time(results) + describe_remarks(results);
}

}  // namespace gemmsmith::bench

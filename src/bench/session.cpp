#include "bench/session.hpp"

#include <algorithm>
#include <iostream>

#include "bench/summary.hpp"
#include "core/extent.hpp"
#include "core/files.hpp"
#include "core/refuse.hpp"
#include "measure/clock.hpp"
#include "measure/testbed.hpp"

namespace gemmsmith::bench {

std::vector<BenchResult> bench_all(const Device& device, std::span<const Problem> problems,
                                   const BenchOptions& options, std::optional<double> budget_seconds) {
  const double start = measure::seconds_now();
  const auto is_late = [&] { return budget_seconds && measure::seconds_now() - start > *budget_seconds; };
  measure::Testbed testbed(device);
  std::vector<BenchResult> results;
  do {
    results.push_back(bench(testbed, problems[results.size()], options));
    if (problems.size() > 1) std::cerr << bench_progress(results.back(), results.size(), problems.size());
  } while (results.size() < problems.size() && !is_late() && !testbed.is_broken());
  return results;
}

std::int64_t count_covered_calls(std::span<const Problem> problems, std::span<const BenchResult> results,
                                 const std::function<std::int64_t(const Problem&)>& calls_of,
                                 workload::LeftOut& left_out) {
  std::int64_t covered = 0;
  for (std::size_t i = 0; i < problems.size(); ++i) {
    const std::int64_t calls = calls_of(problems[i]);
    if (i < results.size() && results[i].verified()) {
      covered = saturating_fma(1, covered, calls);
    } else {
      left_out.add(i < results.size() ? "failed" : "not reached", calls);
    }
  }
  return covered;
}

Sweep read_sweeps(const std::vector<std::string>& paths) {
  Sweep all;
  for (const std::string& path : paths) {
    std::ifstream input = open_input(path);
    const Sweep sweep = read_sweep(input, path);
    if (!all.device.empty() && sweep.device != all.device)
      refuse("{} was recorded on {}, and the sweeps before it on {}", path, excerpt(sweep.device),
             excerpt(all.device));
    all.device = sweep.device;
    all.problems.insert(all.problems.end(), sweep.problems.begin(), sweep.problems.end());
  }
  return all;
}

Sweep recorded_at(const std::string& path, const std::string& device) {
  if (!holds_data(path)) return {};
  check_signature(path, "gemmsmith-sweep", "a recorded sweep");
  std::ifstream input = open_input(path);
  Sweep earlier = read_sweep(input, path);
  if (earlier.device != device)
    refuse("{} was recorded on {}, and would be replaced; choose another output", path,
           excerpt(earlier.device));
  return earlier;
}

void record(const std::string& path, Sweep sweep, const model::Profile& profile, std::size_t top) {
  if (sweep.problems.empty()) throw Error("no candidate was timed, so there is no sweep to record");
  for (const SweptProblem& earlier : recorded_at(path, sweep.device).problems) {
    if (std::ranges::count(sweep.problems, earlier.problem, &SweptProblem::problem) == 0)
      sweep.problems.push_back(earlier);
  }
  sweep.efficiency = mean_efficiency(replay(sweep, profile, top));
  write_file(path, write_sweep(sweep));
}

}  // namespace gemmsmith::bench

// A run of `gemmsmith bench` over many problems, and the files of sweeps that it records and replays.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bench/efficiency.hpp"
#include "workload/left_out.hpp"

namespace gemmsmith::bench {

/// Measures the problems in order, until the budget is spent or the device breaks. The first is always
/// measured. Progress goes to standard error.
std::vector<BenchResult> bench_all(const Device& device, std::span<const Problem> problems,
                                   const BenchOptions& options, std::optional<double> budget_seconds);

/// Returns the calls that have a verified result, and adds the others to `left_out`.
std::int64_t count_covered_calls(std::span<const Problem> problems, std::span<const BenchResult> results,
                                 const std::function<std::int64_t(const Problem&)>& calls_of,
                                 workload::LeftOut& left_out);

/// Joins recorded sweeps. Throws InputError unless all are of one device.
Sweep read_sweeps(const std::vector<std::string>& paths);

/// Returns what the file holds already. Throws InputError unless that is nothing, or a sweep of this device.
Sweep recorded_at(const std::string& path, const std::string& device);

/// Adds the sweep to the file, with the efficiency that the model reaches on all of it.
void record(const std::string& path, Sweep sweep, const model::Profile& profile, std::size_t top);

}  // namespace gemmsmith::bench

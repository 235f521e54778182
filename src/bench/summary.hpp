#pragma once

#include <span>
#include <string>

#include "bench/bench.hpp"
#include "io/sheet.hpp"
#include "workload/left_out.hpp"

namespace gemmsmith::bench {

/// The `format` of the JSON.
inline constexpr const char* kBenchFormat = "gemmsmith-bench-results";

/// For each band and each of our columns, its speed relative to the peer's best (or to `untuned`, where no
/// problem has a peer): the geometric mean, and the worst case.
io::Sheet summarize_bands(std::span<const BenchResult> results);

/// Of the problems that have a peer, those whose untuned speed is below 0.93 of its best: their number and
/// their share, by band and in all.
io::Sheet summarize_slow(std::span<const BenchResult> results);

/// Returns one line for a problem that has just been measured.
std::string bench_progress(const BenchResult& result, std::size_t done, std::size_t total);
std::string bench_text(const Device& device, std::span<const BenchResult> results, bool swept);
/// `left_out` is what was asked for and has no result.
std::string bench_json(const Device& device, std::span<const BenchResult> results, bool swept,
                       const workload::LeftOut& left_out = {});

}  // namespace gemmsmith::bench

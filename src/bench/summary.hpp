#pragma once

#include <span>
#include <string>

#include "formats/left_out.hpp"
#include "formats/sheet.hpp"
#include "tune/bench.hpp"

namespace gemmsmith::tune {

/// The `format` of the JSON.
inline constexpr const char* kBenchFormat = "gemmsmith-bench-results";

/// For each band and each of our columns, its speed relative to the peer's best (or to `untuned`, where no
/// problem has a peer): the geometric mean, and the worst case.
formats::Sheet summarize_bands(std::span<const BenchResult> results);

/// One line for a problem that has just been measured.
std::string bench_progress(const BenchResult& result, std::size_t done, std::size_t total);
std::string bench_text(const Device& device, std::span<const BenchResult> results, bool swept);
/// `left_out` is what was asked for and has no result.
std::string bench_json(const Device& device, std::span<const BenchResult> results, bool swept,
                       const formats::LeftOut& left_out = {});

}  // namespace gemmsmith::tune

#pragma once

#include <span>
#include <string>

#include "formats/sheet.hpp"
#include "tune/bench.hpp"

namespace gemmsmith::tune {

/// For each band and each of our columns, its speed relative to the peer's best (or to `untuned`, where no
/// problem has a peer): the geometric mean, and the worst case.
formats::Sheet summarize_bands(std::span<const BenchResult> results);

/// One line for a problem that has just been measured.
std::string bench_progress(const BenchResult& result, std::size_t done, std::size_t total);
std::string bench_text(const Device& device, std::span<const BenchResult> results, bool swept);
std::string bench_json(const Device& device, std::span<const BenchResult> results, bool swept);

}  // namespace gemmsmith::tune

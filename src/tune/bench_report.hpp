#pragma once

#include <span>
#include <string>
#include <string_view>

#include "formats/sheet.hpp"
#include "tune/bench.hpp"

namespace gemmsmith::tune {

std::string_view name_of(Column column);
std::string_view name_of(Band band);
/// Throws InputError for an unknown name.
Band parse_band(std::string_view name);

/// For each band and each of our columns, its speed relative to the peer's best (or to `untuned`, where no
/// problem has a peer): the geometric mean, and the worst case.
formats::Sheet summarize_bands(std::span<const BenchResult> results);

/// One line for a problem that has just been measured.
std::string bench_progress(const BenchResult& result, std::size_t done, std::size_t total);
std::string bench_text(const Device& device, std::span<const BenchResult> results, bool with_candidates);
std::string bench_json(const Device& device, std::span<const BenchResult> results, bool with_candidates);

}  // namespace gemmsmith::tune

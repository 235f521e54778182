// Finds the fastest correct solution of one problem: explore, race, check, and measure again.
#pragma once

#include <functional>
#include <limits>
#include <optional>

#include "tune/arena.hpp"
#include "tune/result.hpp"

namespace gemmsmith::tune {

/// A steady clock, in seconds.
double seconds_now();

struct SearchOptions {
  static constexpr std::size_t kAll = std::numeric_limits<std::size_t>::max();

  /// Times exactly this many of the model's first candidates. Unset, the search follows what it measures.
  std::optional<std::size_t> top = std::nullopt;
  /// Rounds of the last pass. Unset, 9, or fewer if launches are long.
  std::optional<int> rounds = std::nullopt;
  double seconds = 1;
  /// Whether `seconds` may cut the search down to timing and checking the baseline. Otherwise the model's
  /// first few candidates, or all of `top`, are timed however long that takes.
  bool strict = false;
  std::string hint = {};  ///< A solution that did well on a similar problem, to be tried early.
  std::function<double()> clock = seconds_now;
};

/// Whatever the arena throws passes through.
Result search(Arena& arena, const Problem& problem, const SearchOptions& options);

}  // namespace gemmsmith::tune

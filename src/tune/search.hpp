// Finds the fastest correct solution of one problem: explore, race, check, and measure again.
#pragma once

#include <functional>
#include <limits>
#include <optional>

#include "measure/arena.hpp"
#include "measure/clock.hpp"
#include "measure/result.hpp"

namespace gemmsmith::tune {

struct SearchOptions {
  static constexpr std::size_t kAll = std::numeric_limits<std::size_t>::max();

  /// Times exactly this many of the model's first candidates. Unset, the search follows what it measures.
  std::optional<std::size_t> top = std::nullopt;
  /// The last pass has this many rounds. If this is unset it has 9, or fewer if launches are long.
  std::optional<int> rounds = std::nullopt;
  double seconds = 1;
  /// Whether `seconds` may cut the search down to timing and checking the baseline. Otherwise the model's
  /// first few candidates, or all of `top`, are timed however long that takes.
  bool strict = false;
  std::string hint = {};  ///< A solution that did well on a similar problem, to be tried early.
  std::function<double()> clock = measure::seconds_now;
};

/// Whatever the arena throws passes through.
measure::Result search(measure::Arena& arena, const Problem& problem, const SearchOptions& options);

}  // namespace gemmsmith::tune

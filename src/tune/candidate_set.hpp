// The candidates for one problem, with what has been learnt about each.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tune/arena.hpp"

namespace gemmsmith::tune {

/// The fastest of each group is reported. The last two are parts of `own`.
enum class Group : std::uint8_t { own, vendor, scales_direct, scales_transposed };

struct Entrant {
  Candidate candidate;
  Group group = Group::own;
  Timing timing = {};  ///< The latest.
  int stage = 0;       ///< The latest that it took part in; 0 before it is timed.
  bool checked = false;
  std::string fault = {};  ///< Why it is out of the running.

  [[nodiscard]] bool is_in(Group which) const {
    return which == Group::own ? group != Group::vendor : group == which;
  }
};

using Entrants = std::vector<Entrant*>;

/// Appends unless it is null or already there.
void include(Entrants& entrants, Entrant* entrant);

class Field {
 public:
  /// Keeps the vendor's candidates and the first `most_own` of ours.
  Field(const std::vector<Candidate>& candidates, std::size_t most_own);

  /// Adds the solution if it is no candidate. That moves the others, so it comes before all else.
  Entrant& entrant_of(const Solution& solution);
  [[nodiscard]] const std::vector<Entrant>& all() const { return entrants_; }

  /// Those without a fault that were timed: the ones that got furthest first, and of them the fastest.
  Entrants ranking(Group group);
  Entrant* leader(Group group);
  /// Those not yet timed, in the order of `gemmsmith::candidates`.
  Entrants untimed(Group group);

  /// Our untimed candidates that are expected within `margin` times the leader's time, the most promising
  /// first. Each prediction is corrected by how the same kernel has fared against the model so far.
  Entrants promising(double margin);

 private:
  std::vector<Entrant> entrants_;
};

}  // namespace gemmsmith::tune

// The candidates for one problem, with what has been learnt about each.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "measure/arena.hpp"

namespace gemmsmith::tune {

/// The fastest of each group is reported. The last two are parts of `own`.
enum class Group : std::uint8_t { own, vendor, scales_direct, scales_transposed };

struct TrackedCandidate : Candidate {
  Group group = Group::own;
  measure::Timing timing = {};  ///< Only the latest timing is kept.
  int stage = 0;                ///< It has reached this stage of the search, which is 0 before it is timed.
  bool checked = false;
  std::string fault = {};  ///< If set, it says why the candidate is excluded.

  [[nodiscard]] bool is_in(Group which) const {
    return which == Group::own ? group != Group::vendor : group == which;
  }
};

using Shortlist = std::vector<TrackedCandidate*>;

/// Appends unless it is null or already there.
void include(Shortlist& shortlist, TrackedCandidate* candidate);

class CandidateSet {
 public:
  /// Keeps the vendor's candidates and the first `most_own` of ours.
  CandidateSet(const std::vector<Candidate>& candidates, std::size_t most_own);

  /// Adds the solution if it is no candidate. That moves the others, so it comes before all else.
  TrackedCandidate& find_or_add(const Solution& solution);
  [[nodiscard]] const std::vector<TrackedCandidate>& all() const { return candidates_; }

  /// Ranks the timed candidates without a fault: first by the stage that they reached, and then by time.
  Shortlist ranking(Group group);
  TrackedCandidate* leader(Group group);
  /// Returns the candidates not yet timed, in the order of `gemmsmith::candidates`.
  Shortlist untimed(Group group);

  /// Our untimed candidates that are expected within `margin` times the leader's time, the most promising
  /// first. Each prediction is corrected by how the same kernel has fared against the model so far.
  Shortlist promising(double margin);

 private:
  std::vector<TrackedCandidate> candidates_;
};

}  // namespace gemmsmith::tune

#pragma once

#include <span>
#include <string>
#include <vector>

#include "gemmsmith/plan.hpp"

namespace gemmsmith::tune {

struct Timing {
  double us = 0;      ///< Median over the rounds, for one launch.
  double spread = 0;  ///< Interquartile range over the median.
  std::string error;  ///< Why the solution could not be timed; empty if it was.
};

struct Verdict {
  bool passed = false;
  std::string reason;
};

/// Where the candidates for one problem compete. This is all that the search sees of a device.
class Arena {
 public:
  virtual ~Arena() = default;
  /// In the order of `gemmsmith::candidates`.
  virtual std::vector<Candidate> candidates() = 0;
  /// What the user has without tuning.
  virtual Solution baseline() = 0;
  /// Times the solutions in turn, `rounds` times over, on cold weights.
  virtual std::vector<Timing> time(std::span<const Solution> solutions, int rounds) = 0;
  /// Runs at full size on a poisoned output, and compares with the oracle.
  virtual Verdict check(const Solution& solution) = 0;
};

}  // namespace gemmsmith::tune

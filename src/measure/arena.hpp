#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gemmsmith/plan.hpp"

namespace gemmsmith::measure {

using Deadline = std::chrono::steady_clock::time_point;

struct Timing {
  double us = 0;      ///< One launch takes this long, as the median over the rounds.
  double spread = 0;  ///< This is the interquartile range divided by the median.
  std::string error;  ///< Why the solution could not be timed; empty if it was.
  /// Each round's time, in order. There are fewer than were asked for if the deadline came first.
  std::vector<double> rounds_us = {};
  bool crowded = false;  ///< A CPU's threads had to wait for their cores.
};

/// The `Timing::error` of a solution that the deadline left untimed.
inline constexpr const char* kNotReached = "not reached before the deadline";

struct Verdict {
  bool passed = false;
  std::string reason;
};

/// Where the candidates for one problem compete. This is all that the search sees of a device.
class Arena {
 public:
  virtual ~Arena() = default;
  /// They come in the order of `gemmsmith::candidates`.
  virtual std::vector<Candidate> candidates() = 0;
  /// What the user has without tuning: the vendor's first candidate if there is one, else the model's.
  virtual Solution baseline() = 0;
  /// Times the solutions in turn, `rounds` times over, on cold weights. They need not be candidates.
  virtual std::vector<Timing> time(std::span<const Solution> solutions, int rounds) = 0;
  /// Runs once at full size on a poisoned output, and compares with the oracle.
  virtual Verdict check(const Solution& solution) = 0;
  /// From now on `time` starts no launch that it expects to end later than this. It judges by earlier
  /// launches of the problem, those of `check` included.
  virtual void set_deadline(Deadline /*deadline*/) {}
};

struct ArenaOptions {
  /// Whether the vendor's kernels compete. Unset, GEMMSMITH_VENDOR decides.
  std::optional<bool> vendor = std::nullopt;
  /// Puts a small ordinary kernel after each GEMM. Its time is included.
  bool spacer = false;
  /// A round repeats a short kernel for about this long, to hide the cost of starting the round.
  double round_us = 1000;
  std::int64_t launches = 0;  ///< See TimerOptions.
  std::int64_t cold_launches = 0;
};

class Testbed;

/// Opens arenas that measure in this process. It keeps device data from one problem to the next, so take
/// problems with the same weights one after another.
class ArenaFactory {
 public:
  explicit ArenaFactory(const Device& device);
  /// Data is made on the first `time` or `check`, which throw Error if it does not fit in memory.
  [[nodiscard]] std::unique_ptr<Arena> open(const Problem& problem, const ArenaOptions& options = {}) const;

 private:
  std::shared_ptr<Testbed> testbed_;
};

}  // namespace gemmsmith::measure

// Times launches in turn, on cold weights.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "measure/fixture.hpp"

namespace gemmsmith::measure {

/// A plan on operands that were made `for_timing`.
struct TimedPlan {
  Fixture* fixture = nullptr;
  Plan plan;
  /// It is launched after each GEMM, and timed with it.
  std::function<void(Stream)> follower = nullptr;
  /// One launch's time as far as it is known, or 0. Timing updates it, and starts faster with it.
  double estimate_us = 0;
};

/// Returns a follower like the small kernels between a model's GEMMs.
std::function<void(Stream)> spacer_of(Testbed& testbed, Spacer spacer);

struct TimerOptions {
  int rounds = 7;
  /// A round repeats a short kernel for about this long, to hide the cost of starting the round.
  double round_us = 1000;
  Deadline deadline = Deadline::max();
  /// What to expect of a plan without an estimate, until another has been timed.
  double expected_us = 0;
  /// Unless 0, a round has this many launches in place of lasting `round_us`. Long launches are never
  /// repeated.
  std::int64_t launches = 0;
  std::int64_t cold_launches = 0;  ///< These warm up, in addition to the few launches that always do.
};

/// A plan that fails gets an error, and the others go on.
std::vector<Timing> time_in_turn(Testbed& testbed, std::span<TimedPlan> timed_plans,
                                 const TimerOptions& options = {});

/// The host's time in one `Plan::launch` while the device's queue has room: a median, in microseconds.
double host_launch_us(Testbed& testbed, const TimedPlan& timed_plan);

/// Takes at least one number, and interpolates between neighbours.
double quantile(std::vector<double> numbers, double share);

/// The median and the spread of at least one sample.
Timing summarize(const std::vector<double>& samples_us);

}  // namespace gemmsmith::measure

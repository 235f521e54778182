// Fitting a profile to measured times, and scoring it on others.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "calibrate/timings.hpp"
#include "measure/arena.hpp"
#include "model/profile.hpp"

namespace gemmsmith::calibrate {

using TimeSet = std::vector<TimedProblem>;

/// Median of |predicted - measured| / measured, where the prediction is that of the model's first choice.
struct Score {
  std::int64_t rows = 0;
  double error = 0;
  std::int64_t decode_rows = 0;  ///< These have M up to 32.
  double decode_error = 0;
};

Score score(const model::Profile& profile, const TimeSet& times);

/// Fits the TileFigures of an AMD profile, and the clock and bandwidth that other devices sustain. Each set,
/// and within it decode, middle and prefill, counts alike, however many rows it has.
model::Profile fit(model::Profile profile, std::span<const TimeSet> sets);

/// Times the model's choice for a spread of shapes on a device of this machine, until the deadline.
TimeSet measure_spread(const Device& device, Precision precision, measure::Deadline deadline);

}  // namespace gemmsmith::calibrate

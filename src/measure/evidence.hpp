// When timings show that a solution is faster than the baseline.
#pragma once

#include <functional>
#include <vector>

#include "measure/arena.hpp"

namespace gemmsmith::measure {

/// With fewer rounds, even a challenger that wins them all may have been lucky.
inline constexpr int kLeastRounds = 6;
/// Timings that spread more than this are unsteady.
inline constexpr double kUnsteadySpread = 0.1;

inline bool is_steady(const Timing& timing) { return !timing.crowded && timing.spread <= kUnsteadySpread; }

/// Takes timings whose rounds were run in turn. Both must be steady. The challenger's median must be 1%
/// ahead, its fastest round must be the faster, and it must win more rounds than chance would give it once in
/// fifty.
bool is_clearly_faster(const Timing& challenger, const Timing& baseline);

/// Runs the last pass, and repeats it while `has_time` and the timings at the places `challenger` and
/// `baseline` leave a gain open. Steady passes add up, and an unsteady one is dropped. An error ends it.
std::vector<Timing> gather_evidence(const std::function<std::vector<Timing>()>& pass, std::size_t challenger,
                                    std::size_t baseline, const std::function<bool()>& has_time);

}  // namespace gemmsmith::measure

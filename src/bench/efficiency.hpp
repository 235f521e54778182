// How near the model's pick comes to the fastest candidate.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bench/bench.hpp"
#include "bench/sweep_file.hpp"
#include "io/sheet.hpp"
#include "model/profile.hpp"

namespace gemmsmith::bench {

struct Pick {
  Problem problem;
  Measurement picked;
  Measurement winner;
  double top_us = 0;  ///< The fastest among the model's first few takes this long.
  /// In a replay: candidates without a recorded time that the model ranks above `picked`.
  std::int64_t passed_over = 0;

  /// It is at most 1, since the pick is one of the candidates.
  [[nodiscard]] double efficiency() const { return std::min(1.0, winner.timing.us / picked.timing.us); }
};

/// Takes the picks from the second pass of sweeps. Problems whose pick or winner failed are left out.
std::vector<Pick> picks_of(std::span<const BenchResult> results);

/// Returns the first pass of sweeps, without the peers and what failed. The efficiency is left unset.
Sweep sweep_of(const Device& device, std::span<const BenchResult> results);

/// Scores a ranking on recorded times. The winner need not be in it. Nothing if none of it was recorded.
std::optional<Pick> replay(const SweptProblem& swept, std::span<const Candidate> ranking, std::size_t top);

/// The built-in profile of the device that a sweep was recorded on, or else that device if it is present.
/// Throws InputError otherwise.
model::Profile profile_for(const Sweep& sweep);

/// Scores today's model. Throws InputError for a problem none of whose candidates was recorded.
std::vector<Pick> replay(const Sweep& sweep, const model::Profile& profile, std::size_t top);

double mean_efficiency(std::span<const Pick> picks);

/// Returns a row for each pick.
io::Sheet list_picks(std::span<const Pick> picks);
/// Returns one row for all picks and one for each band.
io::Sheet summarize_picks(std::span<const Pick> picks);
/// Lists the worst picks, and then the summary.
std::string picks_text(std::span<const Pick> picks);

}  // namespace gemmsmith::bench

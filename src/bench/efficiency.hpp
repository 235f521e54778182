// How near the model's pick comes to the fastest candidate.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/sheet.hpp"
#include "formats/sweep_file.hpp"
#include "model/profile.hpp"
#include "tune/bench.hpp"

namespace gemmsmith::tune {

struct Pick {
  Problem problem;
  Measurement picked;
  Measurement winner;
  double top_us = 0;  ///< Of the fastest among the model's first few.
  /// In a replay: candidates without a recorded time that the model ranks above `picked`.
  std::int64_t passed_over = 0;

  /// At most 1, since the pick is one of the candidates.
  [[nodiscard]] double efficiency() const { return std::min(1.0, winner.timing.us / picked.timing.us); }
};

/// From the second pass of sweeps. Problems whose pick or winner failed are left out.
std::vector<Pick> picks_of(std::span<const BenchResult> results);

/// The first pass of sweeps, without the peers and without what failed. Its efficiency is not filled in.
formats::Sweep sweep_of(const Device& device, std::span<const BenchResult> results);

/// Scores a ranking on recorded times. The winner need not be in it. Nothing if none of it was recorded.
std::optional<Pick> replay(const formats::SweptProblem& swept, std::span<const Candidate> ranking,
                           std::size_t top);

/// The built-in profile of the device that a sweep was recorded on, or else that device if it is present.
/// Throws InputError otherwise.
model::Profile profile_for(const formats::Sweep& sweep);

/// Scores today's model. Throws InputError for a problem none of whose candidates was recorded.
std::vector<Pick> replay(const formats::Sweep& sweep, const model::Profile& profile, std::size_t top);

double mean_efficiency(std::span<const Pick> picks);

/// One row a pick.
formats::Sheet list_picks(std::span<const Pick> picks);
/// One row for all picks and one for each band.
formats::Sheet summarize_picks(std::span<const Pick> picks);
/// The worst picks, then the summary.
std::string picks_text(std::span<const Pick> picks);

}  // namespace gemmsmith::tune

#include "measure/evidence.hpp"

#include <algorithm>
#include <cmath>

#include "measure/timer.hpp"

namespace gemmsmith::measure {
namespace {

constexpr double kLeastGain = 0.01;
constexpr double kSignificance = 0.02;
constexpr std::size_t kMostPasses = 3;

/// The sign test: the chance of at least so many wins between equals. It assumes no distribution of the
/// noise, and a drift of the clock cancels within each round.
double chance_of(std::size_t wins, std::size_t rounds) {
  // It is summed in logarithms, since 2^-rounds may underflow.
  double log_term = -std::log(2.0) * static_cast<double>(rounds);
  double chance = 0;
  for (std::size_t losses = 0; losses + wins <= rounds; ++losses) {
    chance += std::exp(log_term);
    log_term += std::log(static_cast<double>(rounds - losses) / static_cast<double>(losses + 1));
  }
  return chance;
}

bool is_ahead(const Timing& challenger, const Timing& baseline) {
  return challenger.us * (1 + kLeastGain) < baseline.us;
}

Timing pooled(const Timing& earlier, const Timing& later) {
  std::vector<double> rounds_us = earlier.rounds_us;
  rounds_us.insert(rounds_us.end(), later.rounds_us.begin(), later.rounds_us.end());
  return summarize(rounds_us);
}

}  // namespace

bool is_clearly_faster(const Timing& challenger, const Timing& baseline) {
  if (!is_steady(challenger) || !is_steady(baseline) || !is_ahead(challenger, baseline)) return false;
  const std::size_t rounds = std::min(challenger.rounds_us.size(), baseline.rounds_us.size());
  std::size_t wins = 0;
  for (std::size_t i = 0; i < rounds; ++i) wins += challenger.rounds_us[i] < baseline.rounds_us[i] ? 1 : 0;
  // A disturbance only adds time, so the fastest round is the nearest to a quiet machine.
  return chance_of(wins, rounds) <= kSignificance &&
         std::ranges::min(challenger.rounds_us) < std::ranges::min(baseline.rounds_us);
}

std::vector<Timing> gather_evidence(const std::function<std::vector<Timing>()>& pass, std::size_t challenger,
                                    std::size_t baseline, const std::function<bool()>& has_time) {
  const auto have_failed = [](const std::vector<Timing>& timings) {
    return std::ranges::any_of(timings, [](const Timing& each) { return !each.error.empty(); });
  };
  const auto are_steady = [&](const std::vector<Timing>& timings) {
    return is_steady(timings[challenger]) && is_steady(timings[baseline]);
  };
  const auto are_open = [&](const std::vector<Timing>& timings) {
    return !are_steady(timings) || (is_ahead(timings[challenger], timings[baseline]) &&
                                    !is_clearly_faster(timings[challenger], timings[baseline]));
  };
  std::vector<Timing> kept = pass();
  if (have_failed(kept)) return kept;
  const std::size_t rounds = kept[baseline].rounds_us.size();
  const std::size_t most = std::max<std::size_t>(kMostPasses * rounds, std::size_t{2} * kLeastRounds);
  for (std::size_t taken = rounds; taken < most && are_open(kept) && has_time(); taken += rounds) {
    std::vector<Timing> next = pass();
    if (have_failed(next)) return next;
    if (!are_steady(kept)) {
      kept = std::move(next);
    } else if (are_steady(next)) {
      std::ranges::transform(kept, next, kept.begin(), pooled);
    }
  }
  return kept;
}

}  // namespace gemmsmith::measure

#include "tune/search.hpp"

#include <algorithm>
#include <array>
#include <chrono>

#include "tune/evidence.hpp"
#include "tune/field.hpp"

namespace gemmsmith::tune {
namespace {

constexpr std::size_t kFirstFew = 3;
constexpr std::size_t kWave = 8;
constexpr double kExploredMargin = 1.6;
constexpr int kFullRounds = 9;
/// An arena repeats a short launch for about this long.
constexpr double kShortestRoundSeconds = 1e-3;
/// Work this short is done even when time is up.
constexpr double kNegligibleSeconds = 0.02;

/// A stage of the race.
struct Heat {
  std::size_t entrants;  ///< The most of a group.
  double margin;         ///< How far behind their leader they may be.
  int rounds;
  double share_of_spare_time;
  double assured_seconds;
};
/// The first is a second chance, since one disturbed round can make a fast candidate look slow.
constexpr std::array<Heat, 3> kHeats{{{16, 1.35, 3, 0.5, 0}, {8, 1.12, 3, 0.6, 0.03}, {3, 1.04, 5, 1, 0.04}}};
constexpr std::array kGroups{Group::own, Group::vendor, Group::scales_direct, Group::scales_transposed};

Measured measured(const Entrant* entrant) {
  if (entrant == nullptr || !entrant->fault.empty()) return {};
  return {entrant->candidate.solution.name(), entrant->timing.us};
}

std::vector<Solution> solutions_of(const Entrants& entrants) {
  std::vector<Solution> solutions;
  for (const Entrant* entrant : entrants) solutions.push_back(entrant->candidate.solution);
  return solutions;
}

void note(const Entrants& entrants, const std::vector<Timing>& timings, int stage = 1) {
  for (std::size_t i = 0; i < entrants.size(); ++i) {
    entrants[i]->stage = std::max(entrants[i]->stage, stage);
    entrants[i]->timing = timings[i];
    entrants[i]->fault = timings[i].error;
  }
}

class Search {
 public:
  Search(Arena& arena, const SearchOptions& options)
      : arena_(arena),
        options_(options),
        end_(options.clock() + options.seconds),
        field_(arena.candidates(), options.top.value_or(SearchOptions::kAll)),
        baseline_(&field_.entrant_of(arena.baseline())) {}

  void run(Result& result) {
    time({baseline_}, 1);
    round_seconds_ = std::max(kShortestRoundSeconds, baseline_->timing.us / 1e6);
    // The first timing made the data too, so it says nothing about the next one's cost.
    start_seconds_ = 0;
    final_rounds_ = options_.rounds.value_or(affordable_rounds());
    explore();
    for (const Heat& heat : kHeats) race(heat);
    for (bool decided = false; !decided;) decided = decide(result);
    for (const Entrant& entrant : field_.all()) {
      result.timed += entrant.stage > 0 ? 1 : 0;
      if (!entrant.fault.empty())
        result.faults += entrant.candidate.solution.name() + ": " + entrant.fault + '\n';
    }
    result.candidates = std::ssize(field_.all());
    if (!result.tuned)
      result.failure = "no candidate works; " + result.faults.substr(0, result.faults.find('\n'));
  }

 private:
  [[nodiscard]] int affordable_rounds() const {
    if (round_seconds_ <= 2 * kShortestRoundSeconds) return kFullRounds;
    const double least = options_.strict && round_seconds_ > kNegligibleSeconds ? 1 : kLeastRounds;
    return static_cast<int>(std::clamp<double>(0.15 * options_.seconds / round_seconds_, least, kFullRounds));
  }

  /// What is left after the last pass and the checks.
  [[nodiscard]] double spare_seconds() const {
    return end_ - options_.clock() - (2 * final_rounds_ + 2) * round_seconds_ - 0.15 * options_.seconds;
  }

  /// Only a heat takes its entrants further, so that the last pass does not change the ranking's order.
  void time(const Entrants& entrants, int rounds, int stage = 1) {
    const double start = options_.clock();
    note(entrants, arena_.time(solutions_of(entrants), rounds), stage);
    const double each = (options_.clock() - start) / static_cast<double>(entrants.size());
    start_seconds_ = std::max(0.0, each - rounds * round_seconds_);
  }

  bool passes_check(Entrant& entrant) {
    if (!entrant.checked && entrant.fault.empty()) {
      const Verdict verdict = arena_.check(entrant.candidate.solution);
      entrant.checked = true;
      if (!verdict.passed) entrant.fault = "failed the check: " + verdict.reason;
    }
    return entrant.fault.empty();
  }

  Entrants first_wave() {
    Entrants wave;
    for (Entrant* entrant : field_.untimed(Group::own)) {
      if (entrant->candidate.solution.name() == options_.hint) {
        wave.insert(wave.begin(), entrant);
      } else if (wave.size() < kFirstFew) {
        wave.push_back(entrant);
      }
    }
    for (Entrant* entrant : field_.untimed(Group::vendor)) include(wave, entrant);
    for (const Group layout : {Group::scales_direct, Group::scales_transposed}) {
      if (const Entrants untimed = field_.untimed(layout); !untimed.empty()) include(wave, untimed.front());
    }
    return wave;
  }

  /// Times each candidate briefly, in waves, for as long as two thirds of the spare time last.
  void explore() {
    const double end = options_.clock() + spare_seconds() * 2 / 3;
    const int rounds = options_.seconds > 1000 * round_seconds_ ? 3 : 1;
    Entrants wave = first_wave();
    bool required =
        !options_.strict || round_seconds_ * static_cast<double>(wave.size()) < kNegligibleSeconds;
    do {
      const double affordable =
          std::max(0.0, (end - options_.clock()) / (start_seconds_ + rounds * round_seconds_));
      if (!required && affordable < static_cast<double>(wave.size()))
        wave.resize(static_cast<std::size_t>(affordable));
      if (!wave.empty()) {
        time(wave, rounds);
      } else if (!required) {
        return;
      }
      wave = options_.top ? field_.untimed(Group::own) : field_.promising(kExploredMargin);
      wave.resize(std::min(wave.size(), kWave));
      required = options_.top && !options_.strict;
    } while (!wave.empty());
  }

  /// Times those near the lead again, in turn, since the device's speed drifts from wave to wave.
  void race(const Heat& heat) {
    const bool has_limit = options_.strict || !options_.top;
    for (std::size_t most = heat.entrants; most >= 2; --most) {
      Entrants entrants;
      for (const Group group : kGroups) {
        const Entrants ranked = field_.ranking(group);
        for (std::size_t i = 0; i < std::min(ranked.size(), group == Group::own ? most : (most + 1) / 2);
             ++i) {
          if (ranked[i]->stage == stage_ && ranked[i]->timing.us <= heat.margin * ranked[0]->timing.us)
            include(entrants, ranked[i]);
        }
      }
      const double cost =
          static_cast<double>(entrants.size()) * (start_seconds_ + heat.rounds * round_seconds_);
      if (entrants.size() < 2) return;
      if (has_limit && cost > std::max(heat.share_of_spare_time * spare_seconds(), heat.assured_seconds))
        continue;
      return time(entrants, heat.rounds, ++stage_);
    }
  }

  /// The fastest of ours that is right. If all that were timed have failed, further ones are tried.
  Entrant* checked_own_leader() {
    while (true) {
      if (Entrant* leader = field_.leader(Group::own)) {
        if (passes_check(*leader)) return leader;
        continue;
      }
      const Entrants untimed = field_.untimed(Group::own);
      const bool has_tried_enough = options_.strict || ++stand_ins_ > kWave;
      if (untimed.empty() || (has_tried_enough && field_.leader(Group::vendor) != nullptr)) return nullptr;
      time({untimed.front()}, 1);
    }
  }

  void time_last_pass(const Entrants& finalists, const Entrant* challenger) {
    const auto place_of = [&](const Entrant* entrant) {
      return static_cast<std::size_t>(std::ranges::find(finalists, entrant) - finalists.begin());
    };
    const double cost = static_cast<double>(finalists.size()) * final_rounds_ * round_seconds_;
    note(finalists, gather_evidence([&] { return arena_.time(solutions_of(finalists), final_rounds_); },
                                    place_of(challenger), place_of(baseline_),
                                    [&] { return !options_.strict || options_.clock() + cost < end_; }));
  }

  /// The last pass. Returns false if a finalist has failed, and the others must be ranked again.
  bool decide(Result& result) {
    Entrant* const own = checked_own_leader();
    Entrant* const vendor = field_.leader(Group::vendor);
    Entrant* const direct = field_.leader(Group::scales_direct);
    Entrant* const transposed = field_.leader(Group::scales_transposed);
    // The order of preference is settled before the pass that is reported.
    Entrants challengers;
    for (Entrant* leader : {own, vendor}) include(challengers, leader);
    if (challengers.empty()) return true;
    if (challengers.back()->timing.us < challengers.front()->timing.us) std::ranges::reverse(challengers);
    if (!baseline_->fault.empty()) {
      baseline_ = vendor != nullptr ? vendor : own;
      result.default_failed = true;
    }

    Entrants finalists = challengers;
    for (Entrant* entrant : {baseline_, direct, transposed}) include(finalists, entrant);
    if (finalists.size() > 1 || final_rounds_ > 1) {
      // Where the baseline leads, the other may still overtake it in this pass.
      time_last_pass(finalists, challengers.front() != baseline_ ? challengers.front() : challengers.back());
    }
    if (std::ranges::any_of(finalists, [](const Entrant* each) { return !each->fault.empty(); }))
      return false;

    const auto faster = std::ranges::find_if(
        challengers, [&](const Entrant* each) { return is_clearly_faster(each->timing, baseline_->timing); });
    Entrant& winner = faster != challengers.end() ? **faster : *baseline_;
    if (!passes_check(winner)) return false;
    result.baseline = measured(baseline_);
    result.tuned = measured(&winner);
    result.own = measured(own);
    // The vendor's default is one of its candidates, and may have come out ahead after all.
    const bool default_leads = baseline_->is_in(Group::vendor) && baseline_->timing.us < vendor->timing.us;
    result.vendor = measured(default_leads ? baseline_ : vendor);
    result.scales_direct = measured(direct);
    result.scales_transposed = measured(transposed);
    // A baseline that was kept for want of steady times of its rival is not settled either.
    const Timing& rival = (faster != challengers.end() ? winner : *challengers.front()).timing;
    result.spread = std::max(baseline_->timing.spread, rival.spread);
    result.crowded = baseline_->timing.crowded;
    return true;
  }

  Arena& arena_;
  const SearchOptions& options_;
  double end_;
  Field field_;
  Entrant* baseline_;
  int stage_ = 1;
  std::size_t stand_ins_ = 0;
  int final_rounds_ = kFullRounds;
  double round_seconds_ = 0;
  double start_seconds_ = 0;  ///< What the latest call of `time` took for each entrant, beside the rounds.
};

}  // namespace

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Result search(Arena& arena, const Problem& problem, const SearchOptions& options) {
  Result result{.problem = problem};
  Search(arena, options).run(result);
  return result;
}

}  // namespace gemmsmith::tune

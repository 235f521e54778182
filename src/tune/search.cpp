#include "tune/search.hpp"

#include <algorithm>
#include <array>

#include "backends/cuda/candidates.hpp"
#include "measure/evidence.hpp"
#include "tune/candidate_set.hpp"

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

/// A heat is one stage of the race, in which the leading candidates are timed again.
struct Heat {
  std::size_t most;  ///< At most this many of a group take part.
  double margin;     ///< They may take this many times their leader's time.
  int rounds;
  double share_of_spare_time;
  double assured_seconds;
};
/// The first is a second chance, since one disturbed round can make a fast candidate look slow.
constexpr std::array<Heat, 3> kHeats{{{16, 1.35, 3, 0.5, 0}, {8, 1.12, 3, 0.6, 0.03}, {3, 1.04, 5, 1, 0.04}}};
constexpr std::array kGroups{Group::own, Group::vendor, Group::scales_direct, Group::scales_transposed};

measure::Measured measured(const TrackedCandidate* candidate) {
  if (candidate == nullptr || !candidate->fault.empty()) return {};
  return {candidate->solution.name(), candidate->timing.us};
}

std::vector<Solution> solutions_of(const Shortlist& shortlist) {
  std::vector<Solution> solutions;
  for (const TrackedCandidate* candidate : shortlist) solutions.push_back(candidate->solution);
  return solutions;
}

void note(const Shortlist& shortlist, const std::vector<measure::Timing>& timings, int stage = 1) {
  for (std::size_t i = 0; i < shortlist.size(); ++i) {
    shortlist[i]->stage = std::max(shortlist[i]->stage, stage);
    shortlist[i]->timing = timings[i];
    shortlist[i]->fault = timings[i].error;
  }
}

class Search {
 public:
  Search(measure::Arena& arena, const Problem& problem, const SearchOptions& options)
      : arena_(arena),
        options_(options),
        end_(options.clock() + options.seconds),
        candidates_(cuda::fit_for_layer(problem, arena.candidates()),
                    options.top.value_or(SearchOptions::kAll)),
        baseline_(&candidates_.find_or_add(arena.baseline())) {}

  void run(measure::Result& result) {
    time({baseline_}, 1);
    round_seconds_ = std::max(kShortestRoundSeconds, baseline_->timing.us / 1e6);
    // The first timing made the data too, so it says nothing about the next one's cost.
    start_seconds_ = 0;
    final_rounds_ = options_.rounds.value_or(affordable_rounds());
    explore();
    for (const Heat& heat : kHeats) race(heat);
    for (bool decided = false; !decided;) decided = decide(result);
    for (const TrackedCandidate& candidate : candidates_.all()) {
      result.timed += candidate.stage > 0 ? 1 : 0;
      if (!candidate.fault.empty())
        result.faults += candidate.solution.name() + ": " + candidate.fault + '\n';
    }
    result.candidates = std::ssize(candidates_.all());
    if (!result.tuned)
      result.failure = "no candidate works; " + result.faults.substr(0, result.faults.find('\n'));
  }

 private:
  [[nodiscard]] int affordable_rounds() const {
    if (round_seconds_ <= 2 * kShortestRoundSeconds) return kFullRounds;
    const double least = options_.strict && round_seconds_ > kNegligibleSeconds ? 1 : measure::kLeastRounds;
    return static_cast<int>(std::clamp<double>(0.15 * options_.seconds / round_seconds_, least, kFullRounds));
  }

  /// What is left after the last pass and the checks.
  [[nodiscard]] double spare_seconds() const {
    return end_ - options_.clock() - (2 * final_rounds_ + 2) * round_seconds_ - 0.15 * options_.seconds;
  }

  /// Only a heat takes its shortlist further, so that the last pass does not change the ranking's order.
  void time(const Shortlist& shortlist, int rounds, int stage = 1) {
    const double start = options_.clock();
    note(shortlist, arena_.time(solutions_of(shortlist), rounds), stage);
    const double each = (options_.clock() - start) / static_cast<double>(shortlist.size());
    start_seconds_ = std::max(0.0, each - rounds * round_seconds_);
  }

  bool passes_check(TrackedCandidate& candidate) {
    if (!candidate.checked && candidate.fault.empty()) {
      const measure::Verdict verdict = arena_.check(candidate.solution);
      candidate.checked = true;
      if (!verdict.passed) candidate.fault = "failed the check: " + verdict.reason;
    }
    return candidate.fault.empty();
  }

  Shortlist first_wave() {
    Shortlist wave;
    for (TrackedCandidate* candidate : candidates_.untimed(Group::own)) {
      if (candidate->solution.name() == options_.hint) {
        wave.insert(wave.begin(), candidate);
      } else if (wave.size() < kFirstFew) {
        wave.push_back(candidate);
      }
    }
    for (TrackedCandidate* candidate : candidates_.untimed(Group::vendor)) include(wave, candidate);
    for (const Group layout : {Group::scales_direct, Group::scales_transposed}) {
      if (const Shortlist untimed = candidates_.untimed(layout); !untimed.empty())
        include(wave, untimed.front());
    }
    return wave;
  }

  /// Times each candidate briefly, in waves, for as long as two thirds of the spare time last.
  void explore() {
    const double end = options_.clock() + spare_seconds() * 2 / 3;
    const int rounds = options_.seconds > 1000 * round_seconds_ ? 3 : 1;
    Shortlist wave = first_wave();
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
      wave = options_.top ? candidates_.untimed(Group::own) : candidates_.promising(kExploredMargin);
      wave.resize(std::min(wave.size(), kWave));
      required = options_.top && !options_.strict;
    } while (!wave.empty());
  }

  /// Times those near the lead again, in turn, since the device's speed drifts from wave to wave.
  void race(const Heat& heat) {
    const bool has_limit = options_.strict || !options_.top;
    for (std::size_t most = heat.most; most >= 2; --most) {
      Shortlist shortlist;
      for (const Group group : kGroups) {
        const Shortlist ranked = candidates_.ranking(group);
        for (std::size_t i = 0; i < std::min(ranked.size(), group == Group::own ? most : (most + 1) / 2);
             ++i) {
          if (ranked[i]->stage == stage_ && ranked[i]->timing.us <= heat.margin * ranked[0]->timing.us)
            include(shortlist, ranked[i]);
        }
      }
      const double cost =
          static_cast<double>(shortlist.size()) * (start_seconds_ + heat.rounds * round_seconds_);
      if (shortlist.size() < 2) return;
      if (has_limit && cost > std::max(heat.share_of_spare_time * spare_seconds(), heat.assured_seconds))
        continue;
      return time(shortlist, heat.rounds, ++stage_);
    }
  }

  /// Returns the fastest of ours that is right. If all that were timed have failed, further ones are tried.
  TrackedCandidate* checked_own_leader() {
    while (true) {
      if (TrackedCandidate* leader = candidates_.leader(Group::own)) {
        if (passes_check(*leader)) return leader;
        continue;
      }
      const Shortlist untimed = candidates_.untimed(Group::own);
      const bool has_tried_enough = options_.strict || ++stand_ins_ > kWave;
      if (untimed.empty() || (has_tried_enough && candidates_.leader(Group::vendor) != nullptr))
        return nullptr;
      time({untimed.front()}, 1);
    }
  }

  void time_last_pass(const Shortlist& finalists, const TrackedCandidate* challenger) {
    const auto place_of = [&](const TrackedCandidate* candidate) {
      return static_cast<std::size_t>(std::ranges::find(finalists, candidate) - finalists.begin());
    };
    const double cost = static_cast<double>(finalists.size()) * final_rounds_ * round_seconds_;
    note(finalists,
         measure::gather_evidence([&] { return arena_.time(solutions_of(finalists), final_rounds_); },
                                  place_of(challenger), place_of(baseline_),
                                  [&] { return !options_.strict || options_.clock() + cost < end_; }));
  }

  /// Runs the last pass. Returns false if a finalist has failed, and the others must be ranked again.
  bool decide(measure::Result& result) {
    TrackedCandidate* const own = checked_own_leader();
    TrackedCandidate* const vendor = candidates_.leader(Group::vendor);
    TrackedCandidate* const direct = candidates_.leader(Group::scales_direct);
    TrackedCandidate* const transposed = candidates_.leader(Group::scales_transposed);
    // The order of preference is settled before the pass that is reported.
    Shortlist challengers;
    for (TrackedCandidate* leader : {own, vendor}) include(challengers, leader);
    if (challengers.empty()) return true;
    if (challengers.back()->timing.us < challengers.front()->timing.us) std::ranges::reverse(challengers);
    if (!baseline_->fault.empty()) {
      baseline_ = vendor != nullptr ? vendor : own;
      result.default_failed = true;
    }

    Shortlist finalists = challengers;
    for (TrackedCandidate* candidate : {baseline_, direct, transposed}) include(finalists, candidate);
    if (finalists.size() > 1 || final_rounds_ > 1) {
      // Where the baseline leads, the other may still overtake it in this pass.
      time_last_pass(finalists, challengers.front() != baseline_ ? challengers.front() : challengers.back());
    }
    if (std::ranges::any_of(finalists, [](const TrackedCandidate* each) { return !each->fault.empty(); }))
      return false;

    const auto faster = std::ranges::find_if(challengers, [&](const TrackedCandidate* each) {
      return measure::is_clearly_faster(each->timing, baseline_->timing);
    });
    TrackedCandidate& winner = faster != challengers.end() ? **faster : *baseline_;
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
    const measure::Timing& rival = (faster != challengers.end() ? winner : *challengers.front()).timing;
    result.spread = std::max(baseline_->timing.spread, rival.spread);
    result.crowded = baseline_->timing.crowded;
    return true;
  }

  measure::Arena& arena_;
  const SearchOptions& options_;
  double end_;
  CandidateSet candidates_;
  TrackedCandidate* baseline_;
  int stage_ = 1;
  std::size_t stand_ins_ = 0;
  int final_rounds_ = kFullRounds;
  double round_seconds_ = 0;
  double start_seconds_ = 0;  ///< What the latest call of `time` took for each candidate, beside the rounds.
};

}  // namespace

measure::Result search(measure::Arena& arena, const Problem& problem, const SearchOptions& options) {
  measure::Result result{.problem = problem};
  Search(arena, problem, options).run(result);
  return result;
}

}  // namespace gemmsmith::tune

// An arena whose candidates behave as a test says, on a clock of its own.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "measure/arena.hpp"
#include "measure/timer.hpp"

namespace gemmsmith::test {

enum class Flaw : std::uint8_t { none, wrong_result, cannot_launch, crashes, hangs, breaks_device };

struct Script {
  std::string name;
  double predicted_us = 0;  ///< 0 for a vendor's kernel.
  double us = 0;
  Flaw flaw = Flaw::none;
  double spread = 0;
  int disturbed_passes = 0;  ///< So many timings of nine rounds or more spread widely.
  bool crowded = false;
  int timings = 0;
  int checks = 0;
};

class ScriptedArena final : public measure::Arena {
 public:
  explicit ScriptedArena(std::vector<Script> scripts) : scripts_(std::move(scripts)) {}

  std::vector<Candidate> candidates() override {
    std::vector<Candidate> all;
    for (const Script& script : scripts_) all.push_back({Solution::parse(script.name), script.predicted_us});
    return all;
  }

  Solution baseline() override {
    const auto vendors = std::ranges::find(scripts_, 0, &Script::predicted_us);
    return Solution::parse(vendors != scripts_.end() ? vendors->name : scripts_.front().name);
  }

  std::vector<measure::Timing> time(std::span<const Solution> solutions, int rounds) override {
    std::vector<measure::Timing> timings;
    for (const Solution& solution : solutions) {
      Script& script = launch(solution, rounds);
      ++script.timings;
      const bool fails = script.flaw == Flaw::cannot_launch || is_broken;
      const double spread = rounds >= 9 && script.disturbed_passes-- > 0 ? 0.2 : script.spread;
      timings.push_back(fails ? measure::Timing{.error = "no launch"}
                              : measure::summarize(rounds_of(script.us, spread, rounds)));
      timings.back().crowded = script.crowded;
    }
    return timings;
  }

  measure::Verdict check(const Solution& solution) override {
    Script& script = launch(solution, 1);
    ++script.checks;
    return {script.flaw == Flaw::none, "D[0,0] is off"};
  }

  Script& operator[](const std::string& name) { return *std::ranges::find(scripts_, name, &Script::name); }

  double seconds = 0;
  double noise = 0;  ///< The relative standard deviation of a round.
  std::mt19937 engine;
  /// Like a GPU after an illegal access, it stays so for the rest of the process.
  static inline bool is_broken = false;

 private:
  /// Evenly spaced, so that without noise they have this median and this spread.
  std::vector<double> rounds_of(double us, double spread, int rounds) {
    std::vector<double> rounds_us;
    for (int round = 0; round < rounds; ++round) {
      const double place = (2.0 * round - (rounds - 1)) / std::max(rounds - 1, 1);
      rounds_us.push_back(us * std::exp(noise * std::normal_distribution()(engine)) * (1 + spread * place));
    }
    return rounds_us;
  }

  Script& launch(const Solution& solution, int rounds) {
    Script& script = (*this)[solution.name()];
    if (script.flaw == Flaw::crashes) std::abort();
    if (script.flaw == Flaw::hangs) ::pause();
    is_broken |= script.flaw == Flaw::breaks_device;
    seconds += 2e-3 + rounds * std::max(1e-3, script.us / 1e6);
    return script;
  }

  std::vector<Script> scripts_;
};

}  // namespace gemmsmith::test

#include "tune/search.hpp"

#include <gtest/gtest.h>

#include <random>

#include "tune/agenda.hpp"
#include "tune/scripted_arena.hpp"

namespace gemmsmith::tune {
namespace {

using test::Flaw;
using test::Script;
using test::ScriptedArena;

measure::Result search_in(ScriptedArena& arena, SearchOptions options = {}) {
  options.clock = [&] { return arena.seconds; };
  return search(arena, {}, options);
}

/// Twenty kernels of ten knob settings each. The model is off by up to 25% on a kernel and 6% on a setting.
std::vector<Script> random_field(unsigned seed) {
  std::mt19937 engine(seed);
  const auto between = [&](double low, double high) {
    return std::uniform_real_distribution(low, high)(engine);
  };
  std::vector<Script> scripts;
  for (int kernel = 0; kernel < 20; ++kernel) {
    const double predicted = between(10, 25);
    const double error = between(1, 1.25);
    for (int knob = 1; knob <= 10; ++knob) {
      const double us = predicted * between(1, 1.3);
      scripts.push_back({"own.tile" + std::to_string(kernel) + ".stages" + std::to_string(knob), us,
                         us * error * between(1, 1.06)});
    }
  }
  std::ranges::stable_sort(scripts, {}, &Script::predicted_us);
  return scripts;
}

TEST(Search, KeepsAServedModelsEightBitWeightsOnTheDirectKernels) {
  const std::string direct = "cuda.direct_fp8_8x16w2d2";
  const std::string streaming = "cuda.streaming_fp8_8x64w1";
  Problem problem = make_problem(4, 4096, 4096, Precision::fp8_rowwise);
  for (const bool served : {false, true}) {
    problem.constant_weights = served;
    ScriptedArena arena({{direct, 7, 8}, {streaming, 11, 7}});
    EXPECT_EQ(search(arena, problem, {.clock = [&] { return arena.seconds; }}).tuned.solution,
              served ? direct : streaming);
  }
}

TEST(Search, ReportsTheBaselineOurBestAndTheVendorsBest) {
  ScriptedArena arena({{"own.a", 5, 12}, {"own.b", 6, 8}, {"vendor.first", 0, 11}, {"vendor.second", 0, 10}});
  const measure::Result result = search_in(arena);
  EXPECT_EQ(result.baseline, (measure::Measured{"vendor.first", 11}));
  EXPECT_EQ(result.tuned, (measure::Measured{"own.b", 8}));
  EXPECT_EQ(result.own, result.tuned);
  EXPECT_EQ(result.vendor, (measure::Measured{"vendor.second", 10}));
  EXPECT_EQ(arena["own.b"].checks, 1);
}

TEST(Search, AVendorsWinnerIsCheckedToo) {
  ScriptedArena arena({{"own.a", 5, 12},
                       {"vendor.first", 0, 11},
                       {"vendor.wrong", 0, 5, Flaw::wrong_result},
                       {"vendor.good", 0, 9}});
  const measure::Result result = search_in(arena);
  EXPECT_EQ(result.tuned.solution, "vendor.good");
  EXPECT_EQ(result.own.solution, "own.a");
  EXPECT_EQ(result.faults, "vendor.wrong: failed the check: D[0,0] is off\n");
}

TEST(Search, AGainWithinNoiseKeepsTheBaseline) {
  for (const auto& [us, spread, winner] :
       {std::tuple{9.95, 0.0, "own.first"}, {9.5, 0.2, "own.first"}, {9.5, 0.01, "own.second"}}) {
    ScriptedArena arena({{"own.first", 5, 10}, {"own.second", 6, us, Flaw::none, spread}});
    EXPECT_EQ(search_in(arena).tuned.solution, winner) << us << " us, spread " << spread;
  }
}

TEST(Search, ADisturbedLastPassIsRepeatedTwice) {
  for (const auto& [disturbed, winner] : {std::pair{2, "own.second"}, {3, "own.first"}}) {
    ScriptedArena arena({{"own.first", 5, 10}, {"own.second", 6, 9.6, Flaw::none, 0, disturbed}});
    EXPECT_EQ(search_in(arena).tuned.solution, winner) << disturbed;
  }
}

/// Of 200 searches, in each of which the challenger takes `ratio` times as long as the baseline.
int wins_of_challenger(double ratio, double noise, std::optional<int> rounds = std::nullopt) {
  int wins = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    ScriptedArena arena({{"own.challenger", 5, 10 * ratio}, {"vendor.default", 0, 10}});
    arena.noise = noise;
    arena.engine.seed(seed);
    wins += search_in(arena, {.rounds = rounds}).tuned.solution == "own.challenger" ? 1 : 0;
  }
  return wins;
}

TEST(Search, OrdinaryGainsOnAQuietDeviceAreKept) {
  EXPECT_GE(wins_of_challenger(0.97, 0.01), 198);
  EXPECT_GE(wins_of_challenger(0.97, 0.015), 190);
  EXPECT_GE(wins_of_challenger(0.97, 0.02), 180);
  EXPECT_GE(wins_of_challenger(0.95, 0.02), 198);
  EXPECT_EQ(wins_of_challenger(0.9, 0.02), 200);
  EXPECT_EQ(wins_of_challenger(0.9, 0.02, 1), 200);
}

TEST(Search, NoiseAloneSeldomMakesAWinnerAndNeverASlowOne) {
  for (const double noise : {0.02, 0.05, 0.3, 1.5}) {
    EXPECT_LE(wins_of_challenger(1, noise), 8) << noise;
    EXPECT_LE(wins_of_challenger(1, noise, 1), 8) << noise;
    EXPECT_EQ(wins_of_challenger(1.1, noise), 0) << noise;
  }
}

TEST(Search, ALargeGainOverAnUnsteadyOrCrowdedBaselineIsNotBelieved) {
  for (const Script& baseline :
       {Script{.name = "own.first", .predicted_us = 5, .us = 100, .spread = 0.5},
        Script{.name = "own.first", .predicted_us = 5, .us = 100, .crowded = true}}) {
    ScriptedArena arena({baseline, {"own.second", 6, 10}});
    const measure::Result result = search_in(arena);
    EXPECT_EQ(result.tuned.solution, "own.first");
    EXPECT_FALSE(result.is_steady());
  }
}

TEST(Evidence, AGainNeedsSixRoundsAndMustHoldInTheFastestOne) {
  const auto steady = [](double us, std::size_t rounds) {
    return measure::summarize(std::vector(rounds, us));
  };
  EXPECT_FALSE(measure::is_clearly_faster(steady(5, 5), steady(10, 5)));
  EXPECT_TRUE(measure::is_clearly_faster(steady(5, 6), steady(10, 6)));
  EXPECT_TRUE(measure::is_clearly_faster(steady(5, 10'000), steady(10, 10'000)));
  EXPECT_FALSE(
      measure::is_clearly_faster(steady(37, 9), measure::summarize({84, 84, 84, 10, 84, 84, 84, 84, 84})));
}

TEST(Search, FaultyCandidatesAreRecordedAndPassedOver) {
  ScriptedArena arena({{"own.dead", 1, 1, Flaw::cannot_launch},
                       {"own.wrong", 2, 2, Flaw::wrong_result},
                       {"own.good", 3, 30}});
  const measure::Result result = search_in(arena);
  EXPECT_EQ(result.tuned, (measure::Measured{"own.good", 30}));
  EXPECT_EQ(result.baseline, result.tuned);
  EXPECT_TRUE(result.default_failed);
  EXPECT_EQ(result.faults, "own.dead: no launch\nown.wrong: failed the check: D[0,0] is off\n");
}

TEST(Search, AProblemWithoutAWorkingCandidateFailsWithTheReason) {
  ScriptedArena arena({{"own.a", 1, 1, Flaw::wrong_result}, {"vendor.b", 0, 2, Flaw::wrong_result}});
  EXPECT_EQ(search_in(arena).failure, "no candidate works; own.a: failed the check: D[0,0] is off");
}

TEST(Search, TopAndExhaustiveTimeWhatTheySayHoweverLongItTakes) {
  for (const auto& [top, timed] : {std::pair{std::size_t{13}, 13}, {SearchOptions::kAll, 200}}) {
    ScriptedArena arena(random_field(1));
    EXPECT_EQ(search_in(arena, {.top = top, .seconds = 0.001}).timed, timed);
  }
}

TEST(Search, ComesCloseToExhaustiveWithinItsTime) {
  double regret = 0;
  double regret_of_model = 0;
  constexpr int kFields = 20;
  for (unsigned seed = 0; seed < kFields; ++seed) {
    const std::vector<Script> scripts = random_field(seed);
    ScriptedArena arena(scripts);
    const measure::Result result = search_in(arena, {.seconds = 0.25});
    const double best = std::ranges::min(scripts, {}, &Script::us).us;
    regret += (result.tuned.us / best - 1) / kFields;
    regret_of_model += (scripts.front().us / best - 1) / kFields;
    EXPECT_LE(arena.seconds, 0.25);
    EXPECT_LT(result.timed, 50);
  }
  EXPECT_LT(regret, 0.005);
  EXPECT_GT(regret_of_model, 0.02);
}

TEST(Search, AHintIsTriedThoughTheModelGivesItNoChance) {
  std::vector<Script> scripts = random_field(1);
  scripts.push_back({"own.outsider", 1000, 1});
  for (const std::string hint : {"", "own.outsider"}) {
    ScriptedArena arena(scripts);
    EXPECT_EQ(search_in(arena, {.hint = hint}).tuned.solution == "own.outsider", !hint.empty());
  }
}

TEST(Search, UnderATightBudgetALongLaunchIsTimedOnceAndCheckedOnce) {
  ScriptedArena arena({{"own.a", 1e6, 2e6}, {"own.b", 1.1e6, 1e6}});
  EXPECT_EQ(search_in(arena, {.seconds = 5, .strict = true}).tuned.solution, "own.a");
  EXPECT_EQ(arena["own.a"].timings, 1);
  EXPECT_EQ(arena["own.a"].checks, 1);
  EXPECT_EQ(arena["own.b"].timings, 0);
}

TEST(Search, BothScaleLayoutsAreMeasuredEvenIfTheModelRanksOneLast) {
  ScriptedArena arena({{"own.tile.split1", 5, 9},
                       {"own.tile.split2", 5, 8},
                       {"own.tile.split3", 5, 9},
                       {"own.plain", 5, 20},
                       {"own.tile.split1_aqrm", 50, 14}});
  const measure::Result result = search_in(arena);
  EXPECT_EQ(result.scales_transposed, (measure::Measured{"own.tile.split2", 8}));
  EXPECT_EQ(result.scales_direct, (measure::Measured{"own.tile.split1_aqrm", 14}));
}

const Device kGpu{.kind = DeviceKind::cuda, .memory_gbps = 3000, .tflops_16bit = 800};

std::vector<workload::Job> jobs_with_rising_counts() {
  std::vector<workload::Job> jobs;
  for (std::int64_t i = 1; i <= 50; ++i)
    jobs.push_back({make_problem(i, 4096, 4096, Precision::bf16), i * i});
  return jobs;
}

TEST(Agenda, HeavierProblemsGetMoreTime) {
  Agenda agenda(jobs_with_rising_counts(), kGpu, std::nullopt);
  double previous = 0;
  double total = 0;
  while (const auto assignment = agenda.next(std::nullopt)) {
    EXPECT_GT(assignment->seconds, previous);
    total += previous = assignment->seconds;
  }
  EXPECT_NEAR(total, 50 * 0.4, 50 * 0.1);
}

TEST(Agenda, AShortBudgetGoesToTheCheapestThenTheHeaviestAndAnAmpleOneIsNotExceeded) {
  Agenda hurried(jobs_with_rising_counts(), kGpu, 1);
  for (const std::int64_t m : {1, 50, 49}) EXPECT_EQ(hurried.next(1)->job.problem.m, m);
  double left = 30;
  int turns = 0;
  for (Agenda agenda(jobs_with_rising_counts(), kGpu, left); const auto assignment = agenda.next(left);
       ++turns)
    left -= assignment->seconds;
  EXPECT_EQ(turns, 50);
  EXPECT_NEAR(left, 0, 1e-6);
}

}  // namespace
}  // namespace gemmsmith::tune

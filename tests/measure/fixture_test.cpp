// The checks must be able to fail: each test spoils a right result in one way.
#include "measure/fixture.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <set>
#include <span>

#include "measure/timer.hpp"

namespace gemmsmith::measure {
namespace {

using testing::HasSubstr;

class SpoiltResult : public testing::Test {
 protected:
  static constexpr std::int64_t kLd = 304;

  static Problem padded_problem() {
    Problem problem = make_problem(200, 300, 64, Precision::bf16);
    problem.d.ld = kLd;
    return problem;
  }

  /// The output of a launch that passed.
  std::uint16_t* run(std::int64_t oracle_work = 0) {
    fixture_.emplace(testbed_, padded_problem(), FixtureOptions{.oracle_work = oracle_work});
    EXPECT_EQ(fixture_->check(Plan(padded_problem(), testbed_.device())).reason, "");
    return static_cast<std::uint16_t*>(fixture_->operands().d);
  }

  Testbed testbed_{find_device("cpu")};
  std::optional<Fixture> fixture_;
};

TEST_F(SpoiltResult, OneElementOffByTwoLastPlaces) {
  run()[17 * kLd + 201] += 2;
  EXPECT_THAT(fixture_->judge().reason, HasSubstr("row 17, column 201"));
}

TEST_F(SpoiltResult, AnUnwrittenElementOutsideTheSample) {
  run(1)[91 * kLd + 171] = 0xFFFF;
  EXPECT_THAT(fixture_->judge().reason, HasSubstr("row 91, column 171] still holds its poison"));
}

TEST_F(SpoiltResult, TheLastElementIsInEverySample) {
  run(1)[199 * kLd + 299] ^= 0x8000;
  EXPECT_THAT(fixture_->judge().reason, HasSubstr("row 199, column 299"));
}

TEST_F(SpoiltResult, WrittenPadding) {
  run()[5 * kLd + 300] = 0;
  EXPECT_THAT(fixture_->judge().reason, HasSubstr("padding"));
}

TEST_F(SpoiltResult, AWriteBeforeOrBehindTheOutput) {
  for (const std::int64_t index : {std::int64_t{-1}, 199 * kLd + 300}) {
    run()[index] = 0;
    EXPECT_THAT(fixture_->judge().reason, HasSubstr("before or after D")) << index;
  }
}

TEST_F(SpoiltResult, AWorkspaceThatIsOverrunOrLeftDirty) {
  constexpr std::size_t kBytes = 2 * kWorkspaceCounterBytes;
  testbed_.poisoned_workspace(kBytes)[kBytes - 1] = std::byte{1};
  EXPECT_EQ(testbed_.find_workspace_fault(kBytes), std::nullopt);
  testbed_.poisoned_workspace(kBytes)[kBytes] = std::byte{1};
  EXPECT_THAT(testbed_.find_workspace_fault(kBytes).value_or(""), HasSubstr("outside the workspace"));
  testbed_.poisoned_workspace(kBytes)[8] = std::byte{1};
  EXPECT_THAT(testbed_.find_workspace_fault(kBytes).value_or(""), HasSubstr("counters"));
}

TEST(Fixture, RotatesThroughEqualCopiesOfTheWeightsThatOutgrowTheCache) {
  const Device& cpu = find_device("cpu");
  Testbed testbed(cpu);
  const Problem problem = make_problem(1, 1024, 1024, Precision::f32);
  Fixture fixture(testbed, problem, {.for_timing = true});
  std::set<const void*> addresses;
  for (std::size_t copy = 0; copy < fixture.copies(); ++copy) addresses.insert(fixture.operands(copy).b);
  EXPECT_GT(addresses.size() * fixture.weight_bytes(), static_cast<std::size_t>(cpu.l3_bytes));

  const Plan plan(problem, cpu);
  plan.launch(fixture.operands(fixture.copies() - 1), {}, testbed.workspace(plan.workspace_bytes()));
  EXPECT_EQ(fixture.judge().reason, "");
}

TEST(Fixture, Mxfp4WeightsHaveTheirOutliersAndNanInTheirScales) {
  Testbed testbed(find_device("cpu"));
  const Problem problem = make_problem(2, 256, 2048, Precision::mxfp4_weight);
  const auto largest_code = [&](Values values) {
    Fixture fixture(testbed, problem, {.values = values});
    EXPECT_EQ(fixture.check(Plan(problem, testbed.device())).reason, "");
    const auto* codes = static_cast<const std::uint8_t*>(fixture.operands().b_scales);
    return std::ranges::max(std::span(codes, problem.n * problem.k / 32));
  };
  // Code 128 is the scale 2, from which the GPU kernels take another path.
  EXPECT_LT(largest_code(Values::normal), 128);
  EXPECT_THAT(largest_code(Values::outliers), testing::AllOf(testing::Ge(128), testing::Lt(255)));
  EXPECT_EQ(largest_code(Values::non_finite), 255);
}

TEST(Timer, SummarizesByMedianAndInterquartileRange) {
  const Timing timing = summarize({11, 500, 9, 10, 8});
  EXPECT_EQ(timing.us, 10);
  EXPECT_DOUBLE_EQ(timing.spread, 0.2);
  EXPECT_EQ(timing.rounds_us.size(), 5);
}

TEST(Arena, ASolutionThatFailsDoesNotStopTheOthers) {
  const auto arena =
      ArenaFactory(find_device("cpu")).open(make_problem(4, 64, 64, Precision::bf16), {.round_us = 10});
  const std::array solutions{Solution::parse("cpu.missing"), arena->baseline()};
  const std::vector<Timing> timings = arena->time(solutions, 3);
  EXPECT_THAT(timings.at(0).error, HasSubstr("missing"));
  EXPECT_EQ(timings.at(1).error, "");
  EXPECT_EQ(timings.at(1).rounds_us.size(), 3);
  EXPECT_FALSE(arena->check(solutions[0]).passed);
  EXPECT_TRUE(arena->check(solutions[1]).passed);
}

TEST(Arena, TimesNothingPastTheDeadline) {
  const auto arena = ArenaFactory(find_device("cpu")).open(make_problem(4, 64, 64, Precision::bf16));
  arena->set_deadline(std::chrono::steady_clock::now() - std::chrono::seconds(1));
  EXPECT_EQ(arena->time(std::array{arena->baseline()}, 3).at(0).error, kNotReached);
}

}  // namespace
}  // namespace gemmsmith::measure

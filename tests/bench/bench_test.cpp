#include "bench/bench.hpp"

#include <gmock/gmock.h>

#include <algorithm>

#include "bench/layer.hpp"
#include "bench/suite.hpp"
#include "bench/summary.hpp"
#include "measure/testbed.hpp"

namespace gemmsmith::bench {
namespace {

using testing::Contains;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::IsEmpty;

BenchResult result_with(std::int64_t m, double tuned_us, double peer_us) {
  return {.problem = make_problem(m, 64, 32, Precision::bf16),
          .columns = {{Column::tuned, {Solution::parse("cuda.ours"), {.us = tuned_us}}},
                      {Column::peer_best, {Solution::parse("cublaslt.theirs"), {.us = peer_us}}}}};
}

TEST(Bench, ASweepTimesEveryCandidateAndReportsTheModelsPick) {
  measure::Testbed testbed(find_device("cpu"));
  const Problem problem = make_problem(5, 96, 128, Precision::bf16);
  const std::vector<Candidate> own = candidates(problem, testbed.device(), {.vendor = false});
  const BenchResult result =
      bench(testbed, problem, {.top = 1, .sweep = true, .thorough_check = true, .rounds = 2});
  ASSERT_THAT(result.faults, IsEmpty());
  EXPECT_EQ(result.own_candidates.size(), own.size());
  EXPECT_EQ(result.columns.at(Column::untuned).solution, own[0].solution);
  EXPECT_EQ(result.columns.at(Column::top).solution, own[0].solution);
  EXPECT_EQ(result.columns.at(Column::tuned).solution,
            std::ranges::min(result.own_candidates, {}, [](const Measurement& each) {
              return each.timing.us;
            }).solution);
  for (const Column column : {Column::tuned, Column::packed, Column::invariant})
    EXPECT_EQ(result.columns.at(column).timing.rounds_us.size(), 2) << name_of(column);
}

TEST(Bench, AForcedSolutionRunsOrFails) {
  measure::Testbed testbed(find_device("cpu"));
  const Problem problem = make_problem(5, 96, 128, Precision::f32);
  const Solution last = candidates(problem, testbed.device(), {.vendor = false}).back().solution;
  EXPECT_EQ(bench(testbed, problem, {.solution = last, .rounds = 1}).columns.at(Column::tuned).solution,
            last);

  const BenchResult failed =
      bench(testbed, problem, {.solution = Solution::parse("cpu.missing"), .rounds = 1});
  EXPECT_FALSE(failed.verified());
  EXPECT_THAT(failed.faults, Contains(HasSubstr("cpu.missing")));
}

TEST(Bench, OnlyTheNamedKernelsCompete) {
  measure::Testbed testbed(find_device("cpu"));
  const Problem problem = make_problem(5, 96, 128, Precision::f32);
  const std::vector<Candidate> own = candidates(problem, testbed.device(), {.vendor = false});
  const auto other = std::ranges::find_if(own, [&](const Candidate& each) {
    return !own.front().solution.kernel.starts_with(each.solution.kernel);
  });
  ASSERT_NE(other, own.end());
  BenchOptions options{
      .top = 1, .brief = true, .peers = false, .rounds = 1, .kernels = other->solution.kernel};
  EXPECT_EQ(bench(testbed, problem, options).columns.at(Column::untuned).solution, other->solution);
  options.kernels = "missing";
  EXPECT_THAT(bench(testbed, problem, options).faults, Contains(HasSubstr("missing")));
}

TEST(Bench, GpuColumnsStandBesideTheVendors) {
  const Device& device = find_device();
  if (device.kind == DeviceKind::cpu) GTEST_SKIP() << "no GPU";
  measure::Testbed testbed(device);
  Problem gated = make_problem(8, 2048, 1024, Precision::bf16);
  gated.epilogue.activation = Activation::swiglu;
  for (const Problem& problem : {with_dense_strides(gated), make_problem(1, 1024, 1024, Precision::int8)}) {
    const BenchResult result = bench(testbed, problem, {.top = 2, .rounds = 1});
    EXPECT_THAT(result.faults, IsEmpty());
    for (const Column column :
         {Column::constant, Column::packed, Column::spaced, Column::peer_best, Column::peer_spaced})
      EXPECT_TRUE(result.columns.contains(column)) << name_of(column) << " of " << to_string(problem);
  }
}

TEST(Bench, ALayerIsCheckedAndTimedOnPlainAndPackedWeights) {
  measure::Testbed testbed(find_device("cpu"));
  for (const Precision precision : {Precision::bf16, Precision::fp8_block, Precision::mxfp4_weight}) {
    const auto [record, faults] = bench_layer(testbed, {"tiny", 128, 256, 384, 128}, 3, precision, 2);
    EXPECT_THAT(faults, IsEmpty());
    for (const char* name : {"limit_us", "plain_us", "packed_us"})
      EXPECT_THAT(record, Contains(testing::Pair(name, testing::VariantWith<double>(testing::Gt(0)))));
  }
}

TEST(BenchReport, LayersHaveOneMeanForDecodeAndOneForEachLargerBatch) {
  const auto layer = [](std::int64_t m, double share) {
    return io::Record{{"m", m}, {"plain_of_limit", share / 2}, {"packed_of_limit", share}};
  };
  const std::string text = io::to_text(summarize_layers({layer(1, 0.9), layer(128, 0.5), layer(32, 0.4)}),
                                       {"m", "plain_of_limit", "packed_of_limit"});
  EXPECT_THAT(text, ContainsRegex("decode +0.300 +0.600\n128 +0.250 +0.500"));
}

TEST(BenchReport, GivesEachBandsGeometricMeanAndWorstCase) {
  const std::vector results{result_with(1, 10, 80), result_with(32, 10, 5), result_with(4096, 100, 110)};
  const std::string text = bench_text({}, results, false);
  EXPECT_THAT(text, ContainsRegex("decode +tuned +peer_best +2 +2.000 +0.500 +32x64x32"));
  EXPECT_THAT(text, ContainsRegex("prefill +tuned +peer_best +1 +1.100 +1.100 +4096x64x32"));
}

TEST(BenchReport, CountsTheUntunedSpeedsBelowTheMark) {
  const auto untuned = [](std::int64_t m, double peer_us) {
    BenchResult result = result_with(m, 50, peer_us);
    result.columns[Column::untuned] = {Solution::parse("cuda.first"), {.us = 100}};
    return result;
  };
  std::vector results{untuned(1, 92), untuned(63, 94), untuned(64, 120), untuned(1023, 93), untuned(4096, 1)};
  results.back().columns.erase(Column::peer_best);
  EXPECT_THAT(bench_text({}, results, false),
              ContainsRegex("below 0.93 .*decode +2 +1 +0.500\nmiddle +2 +0 +0[.0]*\nall +4 +1 +0.250"));
  EXPECT_THAT(bench_json({}, results, false), HasSubstr(R"("share": 0.25)"));
}

TEST(BenchReport, JsonHasTheFixedKeysAndShowsAFault) {
  std::vector results{result_with(7, 10, 12.5)};
  const std::string json = bench_json({}, results, false);
  for (const char* member : {R"("m": 7)", R"("n": 64)", R"("k": 32)", R"("solution": "cuda.ours")",
                             R"("us": 10.0)", R"("verified": true)", R"("cublaslt": 12.5)"}) {
    EXPECT_THAT(json, HasSubstr(member));
  }
  results[0].faults.emplace_back("a wrong element");
  EXPECT_THAT(bench_json({}, results, false), HasSubstr(R"("verified": false)"));
  EXPECT_THAT(bench_text({}, results, false), HasSubstr("FAILED 7x64x32: a wrong element"));
}

TEST(Bench, GpuRoutersWithSixteenBitTokensStandBesideTheVendorsF32) {
  const Device& device = find_device();
  if (device.kind != DeviceKind::cuda) GTEST_SKIP() << "no NVIDIA GPU";
  measure::Testbed testbed(device);
  const auto [m, n, k] = router_suite().back();
  Problem problem = make_problem(m, n, k, Precision::f32);
  problem.a.type = DType::bf16;
  const BenchResult result = bench(testbed, problem, {.top = 1, .brief = true, .rounds = 1});
  ASSERT_TRUE(result.verified());
  EXPECT_THAT(result.columns.at(Column::tuned).solution.kernel, testing::StartsWith("router_"));
  EXPECT_TRUE(result.columns.contains(Column::peer_best));
  EXPECT_THAT(result.notes, Contains(HasSubstr("f32 already")));
}

TEST(BenchSuite, SelectionShapesAreSeededHalfSkinnyAndSomeUnaligned) {
  const std::vector<SuiteShape> shapes = selection_suite(DeviceKind::cuda, 0, 100);
  EXPECT_EQ(std::ranges::count_if(shapes, [](SuiteShape each) { return each.m < 128; }), 50);
  EXPECT_EQ(std::ranges::count_if(shapes, [](SuiteShape each) { return each.n % 16 + each.k % 16 != 0; }),
            20);
  EXPECT_EQ(selection_suite(DeviceKind::cuda, 0, 10), std::vector(shapes.begin(), shapes.begin() + 10));
  for (const SuiteShape other : selection_suite(DeviceKind::cuda, 1, 100))
    EXPECT_EQ(std::ranges::count(shapes, other), 0);
}

}  // namespace
}  // namespace gemmsmith::bench

// What needs no runtime: the choice of kernels, their names, and the arithmetic that only they use.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/hip/candidates.hpp"
#include "backends/hip/config.hpp"
#include "backends/hip/kernels/params.hpp"
#include "conformance/cases.hpp"
#include "core/prologue.hpp"
#include "model/profile.hpp"
#include "runtime/prediction.hpp"
#include "support.hpp"

#include "backends/hip/kernels/exponential.hpp"

namespace gemmsmith::hip {
namespace {

Device card(std::string_view id) { return model::load_profile(id).device; }

TEST(HipSelection, EveryProblemHasCandidatesAndEachNameReadsBack) {
  conformance::CaseMaker cases(1);
  for (const std::string_view id : {"mi300x", "mi355x", "rx9070xt"}) {
    const Device device = card(id);
    for (int round = 0; round < 80; ++round) {
      const conformance::Shape largest{9000, 30000, 20000};
      const Problem problem =
          round < 60
              ? cases.ragged(largest).problem
              : after_prologue(
                    (round % 2 == 0 ? cases.grouped(largest, false) : cases.layer(largest, false)).problem);
      const std::vector<Candidate> all = own_candidates(problem, device);
      ASSERT_FALSE(all.empty()) << to_string(problem);
      EXPECT_EQ(own_best(problem, device).name(), all.front().solution.name());
      EXPECT_TRUE(std::ranges::is_sorted(all, {}, &Candidate::predicted_us));
      for (const Candidate& each : all)
        EXPECT_TRUE(to_solution(to_config(Solution::parse(each.solution.name()), problem, device)) ==
                    each.solution);
    }
  }
}

TEST(HipSelection, FitsTheTileAndTheScheduleToTheShape) {
  const auto best = [](std::int64_t m, std::int64_t n, std::int64_t k) {
    return own_best(make_problem(m, n, k, Precision::bf16), card("mi300x"));
  };
  // 16 x 38 tiles are two whole waves, and one more column of them starts a third.
  EXPECT_EQ(best(2048, 38 * 128, 8192).name(), "hip.tiled_128x128.group8_chiplets8");
  EXPECT_EQ(best(2048, 39 * 128, 8192).name(), "hip.tiled_128x128.streamk_group8_chiplets8");
  EXPECT_EQ(best(4, 57344, 8192).kernel, "tiled_16x64");
  const Solution narrow = best(1, 512, 16384);
  EXPECT_TRUE(narrow.knob("splitk") > 1 || narrow.knob("streamk") != 0) << narrow.name();
}

TEST(HipSelection, TheTypesOfInferenceUseTheMatrixUnit) {
  const auto is_tiled_on = [](std::string_view id, Precision precision, std::optional<DType> type = {}) {
    Problem problem = make_problem(64, 4096, 4096, precision);
    if (type) problem.a.type = problem.b.type = *type;
    return own_best(problem, card(id)).kernel.starts_with("tiled");
  };
  for (const std::string_view id : {"mi300x", "mi355x", "rx9070xt"}) {
    for (const Precision precision : {Precision::bf16, Precision::f16, Precision::int8,
                                      Precision::fp8_rowwise, Precision::fp8_block, Precision::mxfp4_weight})
      EXPECT_TRUE(is_tiled_on(id, precision)) << id << " " << name_of(precision);
    EXPECT_EQ(is_tiled_on(id, Precision::fp8_block, DType::e4m3_fnuz), id == "mi300x");
  }
}

TEST(HipSelection, ASolutionThatCannotRunSaysWhy) {
  const auto refused = [](const Problem& problem, std::string_view name, std::string_view reason) {
    return test::refuses<Unsupported>([&] { to_config(Solution::parse(name), problem, card("mi300x")); },
                                      reason);
  };
  Problem problem = make_problem(8, 64, 128, Precision::bf16);
  EXPECT_TRUE(refused(problem, "hip.tiled_1x1", "no kernel named 'tiled_1x1'"));
  EXPECT_TRUE(refused(problem, "hip.tiled_16x64.stages3", "unknown knob"));
  EXPECT_TRUE(refused(problem, "hip.tiled_16x64.group0", "needs at least 1"));
  EXPECT_TRUE(refused(problem, "hip.tiled_16x64.splitk2_streamk", "only one of"));
  EXPECT_TRUE(refused(problem, "hip.tiled_16x64.splitk3", "cannot divide"));
  EXPECT_TRUE(refused(make_problem(8, 64, 128, Precision::f32), "hip.tiled_16x64", "does not take"));
  problem.numerics.batch_invariant = true;
  EXPECT_TRUE(refused(problem, "hip.tiled_16x64.streamk", "batch_invariant rules out"));
}

TEST(HipSelection, ACardThatReportedItselfIsPredictedWithOurKernels) {
  const Problem problem = make_problem(8, 4096, 4096, Precision::bf16);
  EXPECT_EQ(predict(problem, model::profile_of(card("mi300x"))).front().solution.backend, "hip");
  EXPECT_EQ(predict(problem, model::load_profile("mi300x")).front().solution.backend, "predicted");
}

TEST(HipKernels, EachChipletGetsARunOfWorkersAndEveryWorkerABlock) {
  for (const std::uint32_t chiplets : {1, 3, 8}) {
    for (const std::uint32_t workers : {1, 5, 8, 304, 1001}) {
      std::vector<std::uint32_t> by_chiplet;
      for (std::uint32_t chiplet = 0; chiplet < chiplets; ++chiplet) {
        for (std::uint32_t block = chiplet; block < workers; block += chiplets)
          by_chiplet.push_back(worker_of(block, workers, stages::Divisor(chiplets)));
      }
      std::vector<std::uint32_t> in_order(workers);
      std::iota(in_order.begin(), in_order.end(), 0);
      EXPECT_EQ(by_chiplet, in_order);
    }
  }
}

TEST(HipKernels, TheExponentialAgreesWithTheCLibrarys) {
  for (int step = -10000; step <= 10000; ++step) {
    const double x = 0.0701 * step;
    ASSERT_NEAR(exponential(x) / std::exp(x), 1, 0x1p-51) << x;
  }
  EXPECT_EQ(exponential(-HUGE_VAL), 0);
  EXPECT_EQ(exponential(710), HUGE_VAL);
  EXPECT_TRUE(std::isnan(exponential(NAN)));
}

TEST(HipKernels, TheComplementaryErrorFunctionAgreesWithTheCLibrarys) {
  for (int step = -1000; step <= 1000; ++step) {
    const double x = 0.0101 * step;
    ASSERT_NEAR(complementary_error(x) / std::erfc(x), 1, 0x1p-26) << x;
  }
  EXPECT_EQ(complementary_error(HUGE_VAL), 0);
  EXPECT_EQ(complementary_error(-HUGE_VAL), 2);
  EXPECT_TRUE(std::isnan(complementary_error(NAN)));
}

}  // namespace
}  // namespace gemmsmith::hip

#include <algorithm>

#include "backends/cuda/cublaslt/algorithm.hpp"
#include "conformance/cases.hpp"
#include "gemmsmith/pack.hpp"
#include "support.hpp"

namespace gemmsmith::cublaslt {
namespace {

using conformance::Case;
using conformance::dense_case;

/// One problem for each type, scaling mode and epilogue that the library offers.
std::vector<Case> offered_cases() {
  std::vector<Case> cases;
  const auto add = [&](Precision precision, const std::function<void(Problem&)>& change = {}) {
    Problem problem = make_problem(48, 272, 1024, precision);
    if (change) change(problem);
    cases.push_back(dense_case(problem));
  };
  for (const Precision precision : {Precision::f64, Precision::f32, Precision::f16, Precision::bf16,
                                    Precision::fp8_tensor, Precision::fp8_rowwise}) {
    add(precision);
  }
  add(Precision::f32, [](Problem& problem) { problem.numerics.tf32 = true; });
  add(Precision::bf16, [](Problem& problem) { problem.b.order = Order::row_major; });
  add(Precision::bf16, [](Problem& problem) { problem.a.order = Order::col_major; });
  add(Precision::bf16, [](Problem& problem) { problem.batch = 3; });
  add(Precision::bf16, [](Problem& problem) { problem.epilogue.reads_c = true; });
  for (const Precision precision : {Precision::bf16, Precision::fp8_tensor}) {
    add(precision, [](Problem& problem) {
      problem.epilogue = {.has_bias = true, .bias_type = DType::bf16, .activation = Activation::relu};
    });
  }
  add(Precision::fp8_tensor, [](Problem& problem) { problem.numerics.fast_accum = true; });
  add(Precision::fp8_tensor, [](Problem& problem) { problem.a.type = DType::e5m2; });
  add(Precision::fp8_block, [](Problem& problem) { problem.a_scales.order = Order::col_major; });
  // The last alpha has a fraction, and takes some of the results past the largest i32.
  for (const double alpha : {1.0, -40000.5}) {
    add(Precision::int8, [](Problem& problem) {
      problem.a_scales = problem.b_scales = {};
      problem.d.type = DType::i32;
    });
    cases.back().options.scalars->alpha = alpha;
  }
  return cases;
}

TEST(Cublaslt, NamesParseBackToTheirConfigurations) {
  const Configuration configuration{66, {10, 35, 3, 2, 0, 1, 0, 3}};
  const std::string name = solution_of(configuration).name();
  EXPECT_EQ(name, "cublaslt.algo66.tile10_stages35_splitk3_reduce2_custom1_cluster3");
  EXPECT_TRUE(configuration_of(Solution::parse(name)) == configuration);
  for (const char* bad : {"cublaslt.al", "cublaslt.algo", "cublaslt.algo1x", "cublaslt.algo1.warp2",
                          "cublaslt.algo1.cluster65536"}) {
    EXPECT_THROW(configuration_of(Solution::parse(bad)), Unsupported) << bad;
  }
}

TEST(Cublaslt, IsNotAskedForWhatItWouldMisread) {
  const auto objects = [](const Problem& problem, std::string_view part) {
    return obstacle(problem).value_or("").find(part) != std::string_view::npos;
  };
  Problem blocks = make_problem(48, 272, 640, Precision::fp8_block);
  EXPECT_TRUE(objects(blocks, "A's block scales"));
  blocks.a_scales = {Scaling::block, Order::col_major, blocks.m};
  EXPECT_TRUE(objects(blocks, "B's block scales"));
  blocks.b_scales.ld = 8;
  EXPECT_EQ(obstacle(blocks), std::nullopt);

  Problem batch = make_problem(48, 36, 64, Precision::bf16);
  EXPECT_TRUE(objects(with_packed_weights(batch), "features"));
  batch.batch = 2;
  batch.epilogue = {.has_bias = true, .bias_type = DType::bf16};
  EXPECT_TRUE(objects(with_dense_strides(batch), "every bias"));

  Problem bytes = parse_problem("m=2 n=793 k=380 a=i8 b=i8 d=i32");
  EXPECT_EQ(obstacle(bytes), std::nullopt);
  bytes.b.alignment = 1;
  EXPECT_TRUE(objects(bytes, "aligned to 4 bytes"));
}

/// Describing a product needs the library, but no GPU.
TEST(Cublaslt, AcceptsEveryAttributeOfTheOfferedProblems) {
  if (!library_is_present()) GTEST_SKIP() << "there is no cuBLASLt";
  for (const Case& test : offered_cases()) EXPECT_NO_THROW(describe(test.problem)) << to_string(test);
}

class GpuCublaslt : public testing::Test {
 protected:
  void SetUp() override {
    if (devices().size() == 1 || !library_is_present()) GTEST_SKIP() << "there is no GPU with cuBLASLt";
    testbed.emplace(find_device("cuda"));
  }

  [[nodiscard]] std::vector<Solution> suggestions(const Problem& problem) const {
    std::vector<Solution> found;
    for (const Candidate& candidate : candidates(problem, testbed->device(), {.vendor = true})) {
      if (testbed->is_vendors(candidate.solution)) found.push_back(candidate.solution);
    }
    return found;
  }

  [[nodiscard]] Plan plan_for(const Problem& problem, const Solution& solution) const {
    return {problem, testbed->device(), {.solution = Solution::parse(solution.name())}};
  }

  std::optional<measure::Testbed> testbed;
  Table no_rows;
};

TEST_F(GpuCublaslt, EverySuggestionForEveryModeMatchesTheOracle) {
  for (const Case& test : offered_cases()) {
    const std::vector<Solution> solutions = suggestions(test.problem);
    // Other cards lack some of the FP8 modes.
    EXPECT_TRUE(!solutions.empty() || (is_fp8(test.problem.a.type) && testbed->device().arch != "sm_90"))
        << "nothing is suggested for " << to_string(test);
    measure::Fixture fixture(*testbed, test.problem, test.options);
    for (const Solution& solution : solutions) {
      EXPECT_EQ(fixture.check(plan_for(test.problem, solution)).reason, "")
          << to_string(test) << ": " << solution.name();
    }
  }
}

TEST_F(GpuCublaslt, EverySuggestionRunsOnInputsThatStartOffTheirRowsAlignment) {
  for (const char* text : {"m=2 n=793 k=380 a=i8 b=i8 d=i32 a_ld=388 d_ld=796 a_alignment=1 b_alignment=1",
                           "m=2 n=793 k=380 a=i8 b=i8 d=i32 a_ld=388 d_ld=796 a_alignment=4 b_alignment=4",
                           "m=2 n=792 k=384 a=f16 b=f16 d=f16 a_alignment=2 b_alignment=2",
                           "m=2 n=792 k=384 a=f32 b=f32 d=f32 a_alignment=4 b_alignment=4"}) {
    const Problem problem = parse_problem(text);
    measure::Fixture fixture(*testbed, problem, {});
    EXPECT_EQ(fixture.check(Plan(problem, testbed->device(), {.table = &no_rows})).reason, "") << text;
    for (const Solution& solution : suggestions(problem))
      EXPECT_EQ(fixture.check(plan_for(problem, solution)).reason, "") << text << ": " << solution.name();
  }
}

TEST_F(GpuCublaslt, IsTheDefaultWithAnyEpilogueWhereNoHopperKernelWouldRun) {
  Device ampere = testbed->device();
  ampere.arch = "sm_80";
  using enum Activation;
  for (const Precision precision :
       {Precision::f64, Precision::f32, Precision::f16, Precision::bf16, Precision::int8}) {
    for (const Activation activation : {none, relu, gelu, swish, clamp, sigmoid, swiglu}) {
      for (int variant = 0; variant < 4; ++variant) {
        Problem problem = make_problem(variant == 0 ? 3 : 132, 272, variant == 0 ? 4096 : 256, precision);
        problem.batch = variant == 2 ? 3 : 1;
        problem.epilogue = {.reads_c = variant == 1, .has_bias = variant != 3, .activation = activation};
        Case test = dense_case(problem);
        if (variant == 3) test.problem = with_packed_weights(test.problem);
        const Plan plan(test.problem, precision == Precision::f64 ? testbed->device() : ampere,
                        {.table = &no_rows, .vendor = true});
        EXPECT_EQ(plan.solution().backend, kBackendName) << to_string(test);
        EXPECT_EQ(measure::Fixture(*testbed, test.problem, test.options).check(plan).reason, "")
            << to_string(test) << ": " << plan.solution().name();
      }
    }
  }
}

TEST_F(GpuCublaslt, NoSuggestionRoundsBeforeGelu) {
  std::size_t checked = 0;
  for (const int m : {1, 3, 128, 1000}) {
    for (const int n : {1, 33, 54, 512}) {
      for (const int k : {50, 526, 4096}) {
        for (const Precision precision : {Precision::bf16, Precision::fp8_tensor}) {
          Problem problem = make_problem(m, n, k, precision);
          problem.epilogue = {.has_bias = n != 33, .bias_type = DType::bf16, .activation = Activation::gelu};
          const Case test = dense_case(problem);
          measure::Fixture fixture(*testbed, test.problem, test.options);
          for (const Solution& solution : suggestions(test.problem)) {
            EXPECT_EQ(fixture.check(plan_for(test.problem, solution)).reason, "")
                << to_string(test) << ": " << solution.name();
            ++checked;
          }
        }
      }
    }
  }
  EXPECT_TRUE(checked != 0 || testbed->device().arch != "sm_90");
}

/// A table's row serves a range of M, for most of which the library would suggest something else.
TEST_F(GpuCublaslt, AnAlgorithmIsRebuiltFromItsName) {
  const Problem problem = make_problem(1000, 1024, 2048, Precision::bf16);
  const std::vector<Solution> own = suggestions(problem);
  measure::Fixture fixture(*testbed, problem);
  int rebuilt = 0;
  for (const Solution& solution : suggestions(make_problem(200, 1024, 2048, Precision::bf16))) {
    if (std::ranges::count(own, solution) != 0) continue;
    try {
      const Plan plan = plan_for(problem, solution);
      EXPECT_EQ(fixture.check(plan).reason, "") << solution.name();
      ++rebuilt;
    } catch (const Unsupported& error) {
      RecordProperty(solution.name(), error.what());
    }
  }
  EXPECT_GT(rebuilt, 0);
}

TEST_F(GpuCublaslt, AMisalignedBiasIsCopiedInsideAGraph) {
  Problem problem = make_problem(48, 272, 256, Precision::bf16);
  problem.epilogue = {.has_bias = true, .bias_type = DType::bf16};
  measure::Fixture fixture(*testbed, problem);
  Platform& platform = testbed->platform();
  const measure::GuardedBuffer bias(platform, 2 * problem.n, std::byte{0xFF}, 2);
  Operands operands = fixture.operands();
  platform.copy(bias.data(), operands.bias, bias.bytes());
  operands.bias = bias.data();
  const Plan plan = plan_for(problem, suggestions(problem).at(0));
  void* const workspace = testbed->poisoned_workspace(plan.workspace_bytes());
  fixture.reset_output();
  platform.record([&](Stream stream) { plan.launch(operands, {}, workspace, stream); })->replay();
  EXPECT_EQ(fixture.judge().reason, "");
}

}  // namespace
}  // namespace gemmsmith::cublaslt

// Paths of the Hopper kernels that random problems seldom take.
#include <algorithm>
#include <array>

#include "conformance/conformance.hpp"
#include "gemmsmith/stages/sm90/fit.hpp"
#include "model/hopper/space.hpp"

namespace gemmsmith::conformance {
namespace {

bool is_direct(const Candidate& candidate) { return candidate.solution.kernel.starts_with("direct_"); }

TEST_P(Conformance, HoppersDirectKernelsOnRandomProblems) {
  if (!on_gpu() || testbed().device().arch != "sm_90") GTEST_SKIP() << "only Hopper has them";
  CaseMaker cases(GTEST_FLAG_GET(random_seed));
  for (int taken = 0; taken < 150;) {
    const Case test = cases.aligned({taken % 3 == 0 ? 16 : 8, 9000, 4608});
    std::vector<Candidate> direct = candidates(test.problem, testbed().device(), {.vendor = false});
    std::erase_if(direct, [](const Candidate& candidate) { return !is_direct(candidate); });
    if (direct.empty()) continue;
    ++taken;
    measure::Fixture fixture = fixture_for(test);
    for (const Candidate& candidate : direct) {
      attempt(test, candidate.solution.name(),
              [&] { return fixture.check(plan_for(test, candidate.solution)).reason; });
    }
  }
}

/// C takes stages of its own after each tile, which every loop, scale warp and neighbour in a cluster must
/// count.
TEST_P(Conformance, HoppersPipelineBringsC) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU has no such paths";
  for (const Precision precision :
       {Precision::f16, Precision::fp8_block, Precision::int8, Precision::mxfp4_weight,
        Precision::int4_weight, Precision::fp8_weight, Precision::w4a8}) {
    for (const Shape shape : {Shape{7, 40008, 384}, {30, 1096, 4224}, {130, 520, 8192}, {1100, 9000, 256}}) {
      Problem problem = make_problem(shape.m, shape.n, shape.k, precision, Order::packed);
      problem.epilogue.reads_c = true;
      Case test = dense_case(problem);
      test.options.in_place = true;
      test.more = 100;
      run(test);
    }
  }
}

/// The search offers a width only where it saves a wave. With several waves, windows are held for the next
/// tile, whose K is too short to store them all in one shape and long enough in another.
TEST_P(Conformance, HoppersTilesOfEveryWidth) {
  if (!on_gpu() || testbed().device().arch != "sm_90") GTEST_SKIP() << "only Hopper has them";
  namespace hopper = model::hopper;
  constexpr auto kTunings = std::to_array<stages::Tuning>({{.stages = 3},
                                                           {.cluster_m = 2},
                                                           {.stream_k = 1},
                                                           {.cluster_n = 2},
                                                           {.cluster_k = 2},
                                                           {.cluster_m = 4},
                                                           {.stages = 3, .panels = 2, .cluster_n = 4}});
  std::vector<Problem> problems;
  for (const Shape shape : {Shape{1101, 9008, 192}, {1101, 9008, 1088}, {333, 1104, 1000}}) {
    Problem problem = make_problem(shape.m, shape.n, shape.k, Precision::bf16);
    problems.push_back(problem);
    problem.epilogue.activation = Activation::swiglu;
    problems.push_back(problem);
    problem = make_problem(shape.m, shape.n, shape.k, Precision::f16);
    problem.epilogue.reads_c = problem.epilogue.has_bias = true;
    problems.push_back(problem);
  }
  Problem other = make_problem(333, 1101, 512, Precision::bf16);
  other.epilogue.reads_c = true;
  problems.push_back(other);
  other.c.type = other.d.type = DType::f32;
  problems.push_back(other);

  std::vector<int> runs(hopper::kTiles.size());
  for (std::size_t turn = 0; turn < problems.size(); ++turn) {
    Case test = dense_case(problems[turn]);
    test.options.in_place = test.problem.epilogue.reads_c;
    measure::Fixture fixture = fixture_for(test);
    for (std::size_t instance = 0; instance < hopper::kTiles.size(); ++instance) {
      const hopper::Config config{instance, kTunings.at((turn + instance) % kTunings.size())};
      if (config.tile().math != stages::Math::half ||
          stages::why_not(test.problem, config.tile()) != nullptr ||
          !hopper::is_legal(test.problem, testbed().device(), config))
        continue;
      ++runs[instance];
      const Solution solution = to_solution(config);
      attempt(test, solution.name(), [&] { return fixture.check(plan_for(test, solution)).reason; });
    }
  }
  for (std::size_t instance = 0; instance < runs.size(); ++instance)
    EXPECT_TRUE(runs[instance] >= 3 || hopper::kTiles.at(instance).math != stages::Math::half) << instance;
}

TEST_P(Conformance, HoppersGatedTilesOfEveryWidth) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU has no such paths";
  for (const Precision precision : {Precision::bf16, Precision::fp8_rowwise, Precision::fp8_block}) {
    for (const Shape shape : {Shape{40, 2816, 512}, {330, 1408, 1024}}) {
      for (const DType type : {DType::bf16, DType::f32}) {
        Problem problem = make_problem(shape.m, shape.n, shape.k, precision);
        problem.epilogue.activation = Activation::swiglu;
        problem.d.type = type;
        Case test = dense_case(problem);
        test.more = 30;
        run(test);
      }
    }
  }
}

TEST_P(Conformance, HoppersWeightOnlyLoopsOnEveryTile) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU has no such paths";
  for (const Precision precision : {Precision::int4_weight, Precision::nvfp4_weight, Precision::fp8_weight,
                                    Precision::int8_weight, Precision::w4a8}) {
    for (const Shape shape : {Shape{8, 7000, 2560},
                              {3, 4400, 2896},
                              {13, 5600, 1024},
                              {16, 4400, 2896},
                              {40, 1096, 4176},
                              {530, 776, 1664}}) {
      for (const Activation activation : {Activation::none, Activation::swiglu}) {
        Problem problem = make_problem(shape.m, shape.n, shape.k, precision, Order::packed);
        problem.b_scales.has_zero_points = problem.b.type == DType::u4;
        problem.epilogue.activation = activation;
        Case test = dense_case(problem);
        test.more = 30;
        run(test);
      }
    }
  }
}

TEST_P(Conformance, HoppersMxfp4WithFewTokensOfEitherTypeAndAnyScales) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU has no such paths";
  for (const DType type : {DType::bf16, DType::f16}) {
    for (const Order order : {Order::row_major, Order::col_major}) {
      for (const measure::Values values :
           {measure::Values::normal, measure::Values::outliers, measure::Values::non_finite}) {
        for (const std::int64_t k : {2304, 2880}) {
          Problem problem = make_problem(7, 2242, k, Precision::mxfp4_weight, Order::packed);
          problem.a.type = type;
          problem.b_scales.order = order;
          Case test = dense_case(problem);
          test.options.values = values;
          test.more = 40;
          run(test);
        }
      }
    }
  }
}

TEST_P(Conformance, HoppersMxfp4ChangesItsLoopAtALargeScale) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU has no such paths";
  for (const Shape shape : {Shape{30, 1100, 2304},
                            {50, 400, 4224},
                            {200, 17000, 640},
                            {130, 300, 128},
                            {20, 600, 2880},
                            {200, 1700, 2848}}) {
    for (const DType type : {DType::bf16, DType::f16}) {
      for (const measure::Values values :
           {measure::Values::normal, measure::Values::outliers, measure::Values::non_finite}) {
        Case test =
            dense_case(make_problem(shape.m, shape.n, shape.k, Precision::mxfp4_weight, Order::packed));
        test.problem.a.type = type;
        test.options.values = values;
        test.more = 40;
        run(test);
      }
    }
  }
}

TEST_P(Conformance, HoppersBlockScalesArriveAsBoxesInEitherOrder) {
  if (!on_gpu()) GTEST_SKIP() << "the CPU has no such paths";
  for (const Order order : {Order::row_major, Order::col_major}) {
    for (const Shape shape : {Shape{300, 720, 1536}, {132, 1312, 4992}, {516, 400, 128}}) {
      for (const std::int64_t batch : {1, 2}) {
        Problem problem = make_problem(shape.m, shape.n, shape.k, Precision::fp8_block);
        problem.a_scales.order = order;
        problem.batch = batch;
        Case test = dense_case(problem);
        Scales& scales = test.problem.a_scales;
        const std::int64_t padded = (scales.ld + 3) / 4 * 4;
        scales.batch_stride = scales.batch_stride / scales.ld * padded;
        scales.ld = padded;
        test.more = 40;
        run(test);
      }
    }
  }
}

}  // namespace
}  // namespace gemmsmith::conformance

// Every kernel against the oracle.
#include "conformance/conformance.hpp"

namespace gemmsmith::conformance {
namespace {

TEST_P(Conformance, SanitizerSample) { run_suite("sample"); }
TEST_P(Conformance, PlainProductsOfEveryTypeAndWeightOrder) { run_suite("types_and_orders"); }
TEST_P(Conformance, SizesOfZeroAndOne) { run_suite("zero_and_one"); }
TEST_P(Conformance, RandomAlignedProblems) { run_suite("random_aligned"); }
TEST_P(Conformance, RandomRaggedProblems) { run_suite("random_ragged"); }
TEST_P(Conformance, MoreTilesThanComputeUnitsAndLongK) { run_suite("many_tiles"); }
TEST_P(Conformance, EveryActivationWithBias) { run_suite("activations"); }
TEST_P(Conformance, CInPlaceAndUnreadWhenBetaIsZero) { run_suite("c_in_place"); }
TEST_P(Conformance, NormQuantiserAndResidual) { run_suite("fused_layers"); }
TEST_P(Conformance, ColumnsBesideAViewOfDStayUntouched) { run_suite("output_views"); }
TEST_P(Conformance, NanAndInfinityPropagate) { run_suite("nan_and_infinity"); }
TEST_P(Conformance, SumsKeepTheirPrecisionOnSameSignsAndOutliers) { run_suite("long_sums"); }
TEST_P(Conformance, EveryKindOfWeightOnlyScales) { run_suite("weight_only"); }
TEST_P(Conformance, RoutersWithF32Weights) { run_suite("routers"); }

TEST_P(Conformance, ASweepOfEveryCandidate) { EXPECT_GT(sweep(1000), 10); }

TEST_P(Conformance, OperandsOfMoreThan2To31Elements) {
  if (testbed().platform().free_bytes() < (std::size_t{on_gpu() ? 16U : 5U} << 30))
    GTEST_SKIP() << "too little memory";
  const auto run_once = [&](const Case& test) {
    measure::Fixture fixture = fixture_for(test);
    const Solution solution = candidates(test.problem, testbed().device()).at(0).solution;
    attempt(test, solution.name(), [&] { return fixture.check(plan_for(test, solution)).reason; });
  };
  run_once(dense_case({1, 263'168, 8192}, Precision::int8));
  if (!on_gpu()) return;
  run_once(dense_case({263'168, 16, 8192}, Precision::fp8_block));
  run_once(dense_case({46'400, 46'400, 64}, Precision::bf16));
  run_once(dense_case({3, 263'171, 8191}, Precision::bf16));
  run_once(dense_case({1, 35'783, 65'133}, Precision::f32));
}

}  // namespace
}  // namespace gemmsmith::conformance

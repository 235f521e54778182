// Problems on which users of other libraries got faults. docs/reliability.md lists the kinds.
#include "conformance/conformance.hpp"

namespace gemmsmith::conformance {
namespace {

/// On the CPU, the sizes shrink along M and N.
class Reported {
 public:
  explicit Reported(bool full_size) : full_size_(full_size) {}

  Case operator()(Shape shape, Precision precision, int solutions) const {
    if (!full_size_) shape = {shape.m % 512, shape.n / 32 + 16, shape.k};
    Case test =
        dense_case(shape, precision, precision == Precision::mxfp4_weight ? Order::packed : Order::col_major);
    test.more = full_size_ ? solutions : 2;
    return test;
  }

 private:
  bool full_size_;
};

TEST_P(Conformance, ReportedPartsOfKThatAreNotWholeTiles) {
  const Reported reported(on_gpu());
  run(reported({8, 1024, 12'800}, Precision::fp8_block, INT32_MAX));
  run(reported({1, 512, 7168}, Precision::fp8_block, INT32_MAX));
}

TEST_P(Conformance, ReportedSplitsOfKRepeatTheirBits) {
  const Reported reported(on_gpu());
  run(reported({16, 512, 3584}, Precision::mxfp4_weight, 40));
  run(reported({1, 512, 8192}, Precision::mxfp4_weight, 40));
  run(reported({4, 7168, 4096}, Precision::fp8_block, 40));
}

TEST_P(Conformance, ReportedRowwiseScalesOfAPartialTileAndInt8ForOneToken) {
  const Reported reported(on_gpu());
  run(reported({8352, 1536, 4096}, Precision::fp8_rowwise, 8));
  run(reported({1, 1024, 1024}, Precision::int8, 8));
}

TEST_P(Conformance, ReportedBlockScaledWeightsWithPaddedRows) {
  for (const std::int64_t m : {4, 136}) {
    Case test = Reported(on_gpu())({m, 1536, 2048}, Precision::fp8_block, 20);
    test.problem.b.ld += 256;
    run(test);
  }
}

TEST_P(Conformance, ReportedRotatedCopiesOfStridedViewsStayInBounds) {
  Problem problem = make_problem(32, 64, 64, Precision::f16);
  problem.batch = 4;
  Case test = dense_case(problem);
  // Each product takes the first rows of a taller matrix.
  test.problem.a.batch_stride *= 2;
  test.problem.b.batch_stride *= 16;
  test.options.copies = 3;
  measure::Fixture fixture = fixture_for(test);
  const Plan plan = plan_for(test, choose(test, 0).at(0));
  attempt(test, plan.solution().name(), [&] {
    fixture.reset_output();
    for (std::size_t copy = fixture.copies(); copy-- > 0;)
      plan.launch(fixture.operands(copy), fixture.scalars(), testbed().workspace(plan.workspace_bytes()));
    testbed().platform().synchronize();
    return fixture.judge().reason;
  });
}

}  // namespace
}  // namespace gemmsmith::conformance

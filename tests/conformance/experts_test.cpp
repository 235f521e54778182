// Groups of rows and layers of experts, against the oracle and between launches.
#include "conformance/conformance.hpp"

namespace gemmsmith::conformance {
namespace {

using measure::Routing;

TEST_P(Conformance, GroupsInEveryLayoutAndType) { run_suite("grouped_layouts"); }
TEST_P(Conformance, GroupsAtRandom) { run_suite("random_groups"); }
TEST_P(Conformance, ExpertsSanitizerSample) { run_suite("expert_sample"); }
TEST_P(Conformance, ExpertsInTheModelsProportions) { run_suite("expert_models"); }
TEST_P(Conformance, ExpertsInEveryForm) { run_suite("expert_forms"); }
TEST_P(Conformance, ExpertsWithWrongIdsAndExtremeSizes) { run_suite("expert_edges"); }
TEST_P(Conformance, ExpertsAtRandom) { run_suite("random_experts"); }

TEST_P(Conformance, ExpertsAndGroupsFollowTheRoutingOfEachReplay) {
  std::vector<Case> tests;
  for (const Precision precision : {Precision::bf16, Precision::fp8_block, Precision::mxfp4_weight}) {
    for (const std::int64_t tokens : {2, on_gpu() ? 300 : 20})
      tests.push_back(layer_case(tokens, {12, 2, 256, 128}, precision));
    for (const Grouping grouping : {Grouping::offsets, Grouping::row_ids, Grouping::counts})
      tests.push_back(grouped_case({on_gpu() ? 300 : 20, 64, 256}, 6, grouping, precision, Routing::even));
  }
  for (const Case& test : tests) {
    measure::Fixture fixture = fixture_for(test);
    for (const Solution& solution : choose(test, on_gpu() ? 2 : 0)) {
      attempt(test, solution.name(), [&]() -> std::string {
        const Plan plan = plan_for(test, solution);
        fixture.run(plan);
        void* const workspace = testbed().poisoned_workspace(plan.workspace_bytes());
        const auto recording = testbed().platform().record(
            [&](Stream stream) { plan.launch(fixture.operands(), fixture.scalars(), workspace, stream); });
        for (const Routing routing : {Routing::skewed, Routing::nowhere, Routing::hostile, Routing::even}) {
          fixture.reroute(routing, 1);
          fixture.reset_output();
          recording->replay();
          const measure::Verdict verdict = fixture.judge();
          if (!verdict.passed) return std::string(name_of(routing)) + " routing: " + verdict.reason;
        }
        return testbed().find_workspace_fault(plan.workspace_bytes()).value_or("");
      });
    }
  }
}

TEST_P(Conformance, ExpertsThatAreBatchInvariantDependOnNeitherTheOtherTokensNorTheKernel) {
  for (const Precision precision : kInferencePrecisions) {
    // A token and its slots are the same whatever M is, so a shorter output is the start of a longer one.
    std::string longest;
    for (const std::int64_t tokens : {on_gpu() ? 500 : 50, 17, 4, 1}) {
      Case test = layer_case(tokens, {8, 3, 640, 192}, precision, Routing::skewed);
      test.problem.numerics.batch_invariant = true;
      test.problem.prologue.static_scale = precision == Precision::fp8_tensor;
      measure::Fixture fixture = fixture_for(test);
      for (const Solution& solution : choose(test, 3)) {
        attempt(test, solution.name(), [&]() -> std::string {
          const measure::Verdict verdict = fixture.check(plan_for(test, solution));
          if (!verdict.passed) return verdict.reason;
          if (longest.empty()) longest = fixture.output();
          return longest.starts_with(fixture.output()) ? "" : "tokens differ from those of the largest M";
        });
      }
    }
  }
}

TEST_P(Conformance, ExpertsNeedScratchForTheirSlotsAndNotForEveryExpert) {
  const auto scratch = [&](std::int64_t experts) {
    const Problem layer = make_experts(4096, {experts, 2, 1024, 512}, Precision::bf16);
    return Plan(layer, testbed().device()).workspace_bytes();
  };
  // Rows for every pair of an expert and a token would take 32 times as much.
  EXPECT_LT(scratch(256), 6 * scratch(8));
}

}  // namespace
}  // namespace gemmsmith::conformance

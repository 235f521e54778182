// Paths of Hopper's grouped kernels that the model's candidates seldom take.
#include "backends/cuda/grouped/fit.hpp"
#include "conformance/conformance.hpp"
#include "core/prologue.hpp"

namespace gemmsmith::conformance {
namespace {

using cuda::grouped::Config;
using cuda::grouped::kTiles;
using measure::Routing;

/// Every tile that takes the problem, alone and in a cluster, with and without a split of K.
std::vector<Solution> every_way(const Problem& problem, const Device& device, bool unsorted) {
  std::vector<Solution> ways;
  for (std::size_t instance = 0; instance < kTiles.size(); ++instance) {
    for (const int variant : {0, 1, 2, 3}) {
      Config config{.first = {instance,
                              {.stages = 3,
                               .panels = std::min(kTiles.at(instance).most_panels(), variant == 1 ? 2 : 1),
                               .cluster_m = 1 + variant / 2,
                               .split_k = 1 + variant % 2}},
                    .prefetch_mb = variant,
                    .copies_tokens = problem.routed() && variant == 2 && !unsorted &&
                                     cuda::grouped::takes_token_boxes(kTiles.at(instance)),
                    .unsorted = unsorted};
      if (problem.routed()) config.down = config.first;
      if (why_not(after_prologue(problem), config, static_cast<int>(device.l1_bytes)) == nullptr)
        ways.push_back(to_solution(config));
    }
  }
  return ways;
}

TEST_P(Conformance, HoppersGroupedTilesInEveryWay) {
  if (!on_gpu() || testbed().device().arch != "sm_90") GTEST_SKIP() << "only Hopper has them";
  const auto run_all = [&](const Case& test, bool unsorted = false) {
    const std::vector<Solution> ways = every_way(test.problem, testbed().device(), unsorted);
    ASSERT_GE(ways.size(), 6U);
    measure::Fixture fixture = fixture_for(test);
    for (const Solution& way : ways)
      attempt(test, way.name(), [&] { return fixture.check(plan_for(test, way)).reason; });
  };
  for (const Precision precision : {Precision::f16, Precision::fp8_block, Precision::fp8_rowwise,
                                    Precision::int8, Precision::mxfp4_weight, Precision::int4_weight,
                                    Precision::nvfp4_weight, Precision::int8_weight, Precision::w4a8}) {
    run_all(layer_case(7, {6, 4, 704, 448}, precision, Routing::hostile), true);
    run_all(layer_case(700, {6, 3, 704, 448}, precision, Routing::skewed));
    // A block gets several pages of jobs, and the sort several rounds.
    run_all(layer_case(9000, {900, 4, 1024, 256}, precision));
    run_all(grouped_case({500, 328, 1056}, 5, Grouping::counts, precision, Routing::hostile));
  }
  // Rows of MXFP4's scales start at every byte of a word.
  Case odd = layer_case(40, {6, 2, 736, 544}, Precision::mxfp4_weight);
  odd.problem.a.type = odd.problem.d.type = DType::f16;
  odd.options.values = measure::Values::outliers;
  run_all(odd);
}

}  // namespace
}  // namespace gemmsmith::conformance

#include "measure/routing.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "measure/fixture.hpp"
#include "measure/roofline.hpp"
#include "reference/groups.hpp"

namespace gemmsmith::measure {
namespace {

std::vector<std::int32_t> experts_of(const Problem& layer, Routing routing) {
  const Routes routes = draw_routes(layer, routing, 1);
  return reference::groups_of(layer, {.groups = {routes.groups.data()}});
}

TEST(Routing, SkewPutsHalfOfAllSlotsOnFourExpertsThatDifferWithinAToken) {
  for (const std::int64_t top : {1, 3, 8}) {
    const std::vector<std::int32_t> slots =
        experts_of(make_experts(200, {64, top, 8, 8}, Precision::bf16), Routing::skewed);
    std::vector<std::int64_t> counts(64);
    for (const std::int32_t expert : slots) ++counts.at(expert);
    std::ranges::sort(counts, std::greater());
    EXPECT_EQ(std::accumulate(counts.begin(), counts.begin() + 4, std::int64_t{0}), 100 * top);
    for (auto token = slots.begin(); token != slots.end(); token += top)
      EXPECT_EQ(std::set(token, token + top).size(), top);
  }
}

TEST(Routing, AHostileOneHasIdsOfBothKinds) {
  const std::vector<std::int32_t> slots =
      experts_of(make_experts(50, {8, 2, 8, 8}, Precision::bf16), Routing::hostile);
  EXPECT_GT(std::ranges::count(slots, reference::kNoGroup), 10);
  EXPECT_LT(std::ranges::count(slots, reference::kNoGroup), 60);
}

TEST(Routing, TheExpectedLoadIsThatOfTheDrawnRoutings) {
  Testbed testbed(find_device("cpu"));
  Problem mapped = make_experts(40, {64, 8, 8, 8}, Precision::bf16);
  mapped.experts.mapped_ids = 128;
  for (const Problem& problem : {make_experts(8, {128, 8, 8, 8}, Precision::bf16), mapped,
                                 parse_problem("m=100 n=8 k=8 batch=64 a=f32 b=f32 d=f32 grouping=offsets"),
                                 parse_problem("m=30 n=8 k=8 batch=64 a=f32 b=f32 d=f32 grouping=counts")}) {
    for (const Routing routing : {Routing::even, Routing::skewed, Routing::mixed}) {
      const Load drawn =
          Fixture(testbed, problem, {.for_timing = true, .copies = 1, .routing = routing}).load();
      const Load expected = expected_load(problem, routing);
      EXPECT_NEAR(drawn.rows, expected.rows, 0.2 * expected.rows)
          << to_string(problem) << ' ' << name_of(routing);
      EXPECT_NEAR(drawn.groups, expected.groups, 0.08 * expected.groups)
          << to_string(problem) << ' ' << name_of(routing);
    }
  }
}

TEST(Roofline, CountsALayersSlotsAndTheExpertsThatTheyHit) {
  const Problem layer = make_experts(1, {128, 8, 2048, 768}, Precision::bf16);
  constexpr double kWeightsOfEight = 8 * 3 * 2048 * 768;
  EXPECT_DOUBLE_EQ(flops_of(layer), 2 * kWeightsOfEight);
  EXPECT_NEAR(traffic_bytes_of(layer), 2 * kWeightsOfEight, 1e4);
  EXPECT_NEAR(operand_bytes_of(layer), 2 * 16 * kWeightsOfEight, 1e4);
}

TEST(Fixture, NoTwoExpertsOfALargeLayerHaveTheSameWeights) {
  Testbed testbed(find_device("cpu"));
  const Problem layer = make_experts(1, {40, 1, 2048, 205}, Precision::bf16);
  const Fixture fixture(testbed, layer);
  std::set<std::string> first_rows;
  for (std::int64_t expert = 0; expert < layer.batch; ++expert)
    first_rows.emplace(static_cast<const char*>(fixture.operands().b) + 2 * expert * layer.b.batch_stride,
                       64);
  EXPECT_EQ(first_rows.size(), layer.batch);
}

}  // namespace
}  // namespace gemmsmith::measure

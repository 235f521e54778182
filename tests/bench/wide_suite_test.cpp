#include "bench/wide_suite.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "workload/band.hpp"

namespace gemmsmith::bench {
namespace {

using Weights = std::multiset<std::pair<std::int64_t, std::int64_t>>;

Weights weights_in(const std::vector<SuiteShape>& shapes, workload::Band band) {
  Weights weights;
  for (const auto [m, n, k] : shapes) {
    if (workload::band_of(m) == band) weights.emplace(n, k);
  }
  return weights;
}

TEST(WideSuite, ASeedGivesTheSameShapesEverywhere) {
  const std::vector<SuiteShape> expected{
      {1, 8192, 11008}, {477, 8192, 11008}, {1409, 8192, 11008}, {12, 27648, 5120}, {497, 27648, 5120}};
  EXPECT_EQ(wide_suite(7, 5), expected);
  const std::vector<SuiteShape> more = wide_suite(7, 1000);
  EXPECT_EQ(std::vector(more.begin(), more.begin() + 5), expected);
  EXPECT_NE(wide_suite(8, 5), expected);
}

TEST(WideSuite, EveryBandHasEveryModelsFourProjections) {
  const Weights weights = weights_in(wide_suite(0, kWideShapes), workload::Band::decode);
  EXPECT_EQ(weights.size(), 30 * 4);
  for (const workload::Band band : workload::kBands)
    EXPECT_EQ(weights_in(wide_suite(1, kWideShapes), band), weights);
  // Qwen3-4B, whose heads are wider than its hidden size, and a shard of Llama-3.1-70B.
  const Weights known{{6144, 2560}, {2560, 4096}, {19456, 2560}, {2560, 9728},
                      {2560, 8192}, {8192, 2048}, {14336, 8192}, {8192, 7168}};
  EXPECT_THAT(weights, testing::IsSupersetOf(known));
}

TEST(WideSuite, ShardsDivideTheirModels) {
  for (const DenseModel& model : kWideModels) {
    EXPECT_EQ(model.heads % model.kv_heads + model.kv_heads % model.shards + model.mlp % model.shards, 0)
        << model.name;
  }
}

TEST(WideSuite, TokensReachFromOneTo8192) {
  const auto [least, most] = std::ranges::minmax(wide_suite(0, 300'000), {}, &SuiteShape::m);
  EXPECT_EQ(least.m, 1);
  EXPECT_EQ(most.m, 8192);
}

}  // namespace
}  // namespace gemmsmith::bench

#include "model/groups/even_routing.hpp"

#include <gtest/gtest.h>

#include "model/profile.hpp"
#include "runtime/prediction.hpp"

namespace gemmsmith::model {
namespace {

constexpr ExpertSizes kSizes{128, 8, 2048, 768};

std::array<std::int64_t, 4> sizes_of(const Problem& product) {
  return {product.batch, product.m, product.n, product.k};
}

TEST(EvenProducts, SlotsSpreadOverTheExpertsThatTheyCanReach) {
  using Sizes = std::array<std::int64_t, 4>;
  const EvenProducts decode = even_products(make_experts(1, kSizes, Precision::bf16));
  EXPECT_EQ(sizes_of(decode.first), (Sizes{8, 1, 1536, 2048}));
  EXPECT_EQ(sizes_of(decode.second.value()), (Sizes{8, 1, 2048, 768}));

  Problem prefill = make_experts(4096, kSizes, Precision::bf16);
  EXPECT_EQ(sizes_of(even_products(prefill).first), (Sizes{128, 256, 1536, 2048}));
  prefill.experts.mapped_ids = 512;
  EXPECT_EQ(even_products(prefill).first.m, 64);
}

TEST(EvenProducts, GroupsShareTheRowsUnlessEachHasItsOwn) {
  Problem problem = make_problem(100, 64, 64, Precision::bf16);
  problem.batch = 8;
  problem.grouping = Grouping::offsets;
  EXPECT_EQ(even_products(problem).first.m, 13);
  problem.grouping = Grouping::counts;
  EXPECT_EQ(even_products(problem).first.m, 100);
}

TEST(EvenProducts, EveryCardsPredictionCountsOnlyTheExpertsInUse) {
  for (const std::string_view id : profile_ids()) {
    const Profile profile = load_profile(id);
    const auto us = [&](std::int64_t tokens) {
      return predict(make_experts(tokens, kSizes, Precision::bf16), profile).at(0).predicted_us;
    };
    const double reading_one_expert_us = 3 * 2048 * 768 * 2 / (1e3 * profile.device.memory_gbps);
    EXPECT_GT(us(1), 8 * reading_one_expert_us) << id;
    EXPECT_LT(us(1), 128 * reading_one_expert_us) << id;
    EXPECT_GT(us(64), 128 * reading_one_expert_us) << id;
  }
}

}  // namespace
}  // namespace gemmsmith::model

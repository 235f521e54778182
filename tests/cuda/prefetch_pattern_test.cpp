#include <cmath>
#include <random>

#include "backends/cuda/common/lines.hpp"
#include "backends/cuda/prefetch/pattern.hpp"
#include "gemmsmith/pack.hpp"
#include "model/profile.hpp"
#include "support.hpp"

namespace gemmsmith::cuda::prefetch {
namespace {

Device h100() { return model::load_profile("h100").device; }

TEST(PrefetchPattern, SuitsLargeDenseWeightsInDecodeOnHopper) {
  const Problem decode = make_problem(8, 8192, 5120, Precision::bf16);
  EXPECT_TRUE(suits(decode, h100()));
  EXPECT_TRUE(suits(with_packed_weights(make_problem(8, 8192, 5000, Precision::bf16)), h100()));
  EXPECT_FALSE(suits(make_problem(512, 8192, 5120, Precision::bf16), h100()));
  EXPECT_FALSE(suits(make_problem(8, 512, 512, Precision::bf16), h100()));

  Problem slice = decode;
  slice.b.ld *= 2;
  EXPECT_FALSE(suits(slice, h100()));
  Problem unaligned = decode;
  unaligned.b.alignment = 8;
  EXPECT_FALSE(suits(unaligned, h100()));
  EXPECT_FALSE(suits(make_experts(8, {8, 2, 4096, 4096}, Precision::bf16), h100()));
  Device ampere = h100();
  ampere.arch = "sm_80";
  EXPECT_FALSE(suits(decode, ampere));
}

TEST(PrefetchPattern, GrowsWithTheLullUpToHalfOfTheCache) {
  const Problem problem = make_problem(1, 25600, 5120, Precision::bf16);
  const auto bytes = [&](int kernels) {
    return std::int64_t{plan_pattern(problem, h100(), kernels).chunks} * kChunkBytes;
  };
  EXPECT_EQ(bytes(0), 0);
  EXPECT_EQ(bytes(1), 0);
  EXPECT_GT(bytes(2), 0);
  EXPECT_GT(bytes(4), bytes(2));
  EXPECT_LE(bytes(1000), h100().l2_bytes / 2);
}

TEST(PrefetchPattern, ChunksAreAlignedApartAndSpreadInsideTheWeights) {
  const Device device = h100();
  std::mt19937 random(1);
  const auto up_to = [&](int most) { return std::uniform_int_distribution(1, most)(random); };
  int planned = 0;
  for (int round = 0; round < 500; ++round) {
    for (const Precision precision : {Precision::bf16, Precision::fp8_block, Precision::mxfp4_weight}) {
      Problem problem = make_problem(up_to(32), up_to(20'000), std::int64_t{32} * up_to(400), precision);
      problem.batch = up_to(2);
      problem = with_dense_strides(problem);
      if (round % 2 == 0) problem = with_packed_weights(problem);
      if (!suits(problem, device)) continue;
      const Pattern pattern = plan_pattern(problem, device, 1 + up_to(12));
      const auto bytes = static_cast<std::uint64_t>(lines_of(problem, Side::b).bytes());
      SCOPED_TRACE(to_string(problem));
      ASSERT_GT(pattern.chunks, 0U);
      EXPECT_EQ(pattern.stride % 16, 0U);
      EXPECT_GE(pattern.stride, kChunkBytes);
      EXPECT_LE((pattern.chunks - 1) * pattern.stride + kChunkBytes, bytes);
      EXPECT_GT(pattern.chunks * pattern.stride, bytes / 20 * 19);
      ++planned;
    }
  }
  EXPECT_GT(planned, 1000);
}

TEST(PrefetchPattern, ARelayStaysInsideTheWeightsAndWithinTheKernelsTime) {
  constexpr std::int64_t kChunk = stages::Relay::kChunkBytes;
  std::mt19937 random(1);
  int planned = 0;
  for (int round = 0; round < 2000; ++round) {
    const auto bytes =
        static_cast<std::int64_t>(std::exp2(std::uniform_real_distribution(10.0, 44.0)(random)));
    const std::int64_t most = most_relayed_bytes(1 + round % 300, round % 7 < 3, h100());
    const stages::Relay relay = plan_relay(nullptr, bytes, most);
    SCOPED_TRACE(bytes);
    EXPECT_LE(most, h100().l2_bytes / 4);
    EXPECT_LE(relay.chunks * kChunk, most);
    if (relay.chunks == 0) continue;
    EXPECT_EQ(relay.stride % 16, 0U);
    EXPECT_GE(relay.stride, kChunk);
    EXPECT_LE(std::int64_t{relay.chunks - 1} * relay.stride + kChunk, bytes);
    ++planned;
  }
  EXPECT_GT(planned, 1000);
  for (const std::int64_t bytes : {0, 4'000'000}) EXPECT_EQ(plan_relay(nullptr, bytes, 8'000'000).chunks, 0U);
}

}  // namespace
}  // namespace gemmsmith::cuda::prefetch

#include "backends/cuda/standing.hpp"

#include <gtest/gtest.h>

#include "backends/cuda/candidates.hpp"
#include "gemmsmith/pack.hpp"
#include "model/profile.hpp"

namespace gemmsmith::cuda {
namespace {

bool is_ours(const Problem& problem, const char* card = "h100") {
  const Device device = model::load_profile(card).device;
  return keeps_up(problem, own_best(problem, device, model::default_hopper_figures()), device);
}

TEST(Standing, HopperKeepsTheLayersOfModels) {
  using enum Precision;
  for (const Precision precision : {f16, bf16, fp8_tensor, fp8_rowwise, fp8_block, int8, mxfp4_weight}) {
    for (const int m : {1, 24, 3000}) {
      for (const auto& [n, k] : {std::pair{576, 1536}, {2880, 2880}, {50257, 768}, {8192, 29568}})
        EXPECT_TRUE(is_ours(make_problem(m, n, k, precision))) << m << 'x' << n << 'x' << k;
    }
  }
  EXPECT_TRUE(is_ours(make_problem(2, 64, 2048, bf16))) << "a router";
  EXPECT_TRUE(is_ours(make_problem(1023, 1023, 1023, bf16)));
}

TEST(Standing, ExpertsAreOursOnEveryCard) {
  for (const char* const card : {"h100", "a100"})
    EXPECT_TRUE(is_ours(make_experts(500, {8, 2, 512, 512}, Precision::f32), card));
}

TEST(Standing, TheVendorGetsWideTypesOddShapesAndOtherCards) {
  using enum Precision;
  for (const Precision precision : {f32, f64}) EXPECT_FALSE(is_ours(make_problem(16, 4096, 4096, precision)));
  EXPECT_FALSE(is_ours(make_problem(16, 4096, 4096, bf16), "a100"));
  EXPECT_FALSE(is_ours(make_problem(100, 512, 100'000, bf16)));
  EXPECT_FALSE(is_ours(make_problem(9, 31, 127, bf16)));
  EXPECT_FALSE(is_ours(make_problem(20'000, 16, 2048, f16)));
  EXPECT_FALSE(is_ours(make_problem(2000, 2008, 2008, bf16)));
}

TEST(Standing, HopperKeepsSmallProductsInF32) {
  const auto in_f32 = [](int m, int n, int k) { return make_problem(m, n, k, Precision::f32); };
  for (const Problem& problem : {in_f32(1, 256, 7168), in_f32(16, 384, 7168), in_f32(4, 100, 1001),
                                 in_f32(64, 128, 2048), in_f32(8, 1024, 1024)}) {
    EXPECT_TRUE(is_ours(problem)) << to_string(problem);
    EXPECT_FALSE(is_ours(problem, "a100")) << to_string(problem);
  }
  Problem cut = in_f32(64, 256, 7168);
  cut.numerics.tf32 = true;
  for (const Problem& problem : {cut, in_f32(256, 256, 7168), in_f32(1, 16384, 256), in_f32(1, 8, 1 << 20)})
    EXPECT_FALSE(is_ours(problem)) << to_string(problem);
}

TEST(Standing, OtherCardsKeepOnlyWhatTheVendorCannotRead) {
  using enum Precision;
  for (const int m : {1, 24, 3000}) {
    for (const Precision precision : {bf16, fp8_rowwise, int8})
      EXPECT_FALSE(is_ours(make_problem(m, 4096, 4096, precision), "a100")) << m;
    for (const Precision precision : {int4_weight, mxfp4_weight, fp8_weight, w4a8})
      EXPECT_TRUE(is_ours(make_problem(m, 4096, 4096, precision), "a100")) << m;
  }
}

TEST(Standing, PackedWeightsAreUnpackedOnlyForManyTokens) {
  EXPECT_TRUE(is_ours(with_packed_weights(make_problem(16, 4096, 4096, Precision::bf16)), "a100"));
  EXPECT_FALSE(is_ours(with_packed_weights(make_problem(512, 4096, 4096, Precision::bf16)), "a100"));
}

TEST(Standing, FourBitWeightsWithF16TokensTakeHoppersKernels) {
  for (const Scaling scaling : {Scaling::mx, Scaling::nv}) {
    Problem problem = make_problem(256, 4096, 4096, Precision::mxfp4_weight);
    problem.a.type = DType::f16;
    problem.b_scales.kind = scaling;
    EXPECT_FALSE(own_best(with_dense_strides(problem), model::load_profile("h100").device,
                          model::default_hopper_figures())
                     .kernel.starts_with("generic"));
  }
}

}  // namespace
}  // namespace gemmsmith::cuda

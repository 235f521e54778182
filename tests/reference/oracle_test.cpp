// The oracle against answers that were worked out from the definitions.
#include "reference/oracle.hpp"

#include <gmock/gmock.h>

#include <cmath>

namespace gemmsmith::reference {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;

class Oracle : public testing::Test {
 protected:
  Array array_of(DType type, const std::vector<double>& values) {
    std::vector<std::byte>& bytes = storage_.emplace_back(bytes_of(type, std::ssize(values)));
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
      store_code(type, bytes.data(), i, encode(type, values[i]));
    return {bytes.data()};
  }

  static std::vector<double> values_of(const Problem& problem, const Inputs& inputs, const Grid& grid) {
    std::vector<double> values;
    for (const Bounded& each : evaluate(with_dense_strides(problem), inputs, DeviceKind::cpu, grid))
      values.push_back(each.value);
    return values;
  }

 private:
  std::vector<std::vector<std::byte>> storage_;
};

const Grid kTwoByTwo{{0}, {0, 1}, {0, 1}};

TEST_F(Oracle, DecodesTheLandmarksOfEachFormat) {
  EXPECT_EQ(decode(DType::f16, 0x7BFF), 65504);
  EXPECT_EQ(decode(DType::f16, 0x0001), 0x1p-24);
  EXPECT_EQ(decode(DType::bf16, 0xC049), -3.140625);
  EXPECT_EQ(decode(DType::e4m3, 0x7E), 448);
  EXPECT_EQ(decode(DType::e4m3, 0x01), 0x1p-9);
  EXPECT_EQ(decode(DType::e5m2, 0xFC), -HUGE_VAL);
  EXPECT_EQ(decode(DType::e4m3_fnuz, 0x7F), 240);
  EXPECT_EQ(decode(DType::e5m2_fnuz, 0x7F), 57344);
  EXPECT_EQ(decode(DType::e2m1, 0xF), -6);
  EXPECT_EQ(decode(DType::e8m0, 0), 0x1p-127);
  EXPECT_TRUE(std::isnan(decode(DType::e4m3, 0xFF)));
  EXPECT_TRUE(std::isnan(decode(DType::e4m3_fnuz, 0x80)));
}

TEST_F(Oracle, RoundsTiesToEvenAndSaturatesOnlyNarrowTypes) {
  EXPECT_EQ(round_to(DType::bf16, 257), 256);
  EXPECT_EQ(round_to(DType::bf16, 259), 260);
  EXPECT_EQ(round_to(DType::e2m1, 2.5), 2);
  EXPECT_EQ(round_to(DType::i8, -200), -128);
  EXPECT_EQ(round_to(DType::e4m3, 1e6), 448);
  EXPECT_EQ(round_to(DType::f16, 65520), HUGE_VAL);
}

TEST_F(Oracle, MultipliesInEitherStorageOrder) {
  const Inputs inputs{.a = array_of(DType::f32, {1, 2, 3, 4, 5, 6}),
                      .b = array_of(DType::f32, {1, 0, -1, 2, 1, 0})};
  Problem problem = make_problem(2, 2, 3, Precision::f32, Order::col_major);
  EXPECT_THAT(values_of(problem, inputs, kTwoByTwo), ElementsAre(-2, 4, -2, 13));
  problem.b.order = Order::row_major;
  EXPECT_THAT(values_of(problem, inputs, kTwoByTwo), ElementsAre(2, 4, 5, 10));
  problem.a.order = Order::col_major;
  EXPECT_THAT(values_of(problem, inputs, kTwoByTwo), ElementsAre(3, 6, 4, 8));
}

TEST_F(Oracle, AppliesRowwiseScalesAlphaBetaAndBias) {
  Problem problem = make_problem(2, 2, 1, Precision::int8);
  problem.c.type = DType::f32;
  problem.epilogue = {.reads_c = true, .has_bias = true};
  const Inputs inputs{.a = array_of(DType::i8, {1, -2}),
                      .b = array_of(DType::i8, {3, 5}),
                      .c = array_of(DType::f32, {1, 2, 3, 4}),
                      .bias = array_of(DType::f32, {100, 200}),
                      .a_scales = array_of(DType::f32, {1, 0.5}),
                      .b_scales = array_of(DType::f32, {2, 4}),
                      .scalars = {.alpha = 2, .beta = -1}};
  EXPECT_THAT(values_of(problem, inputs, kTwoByTwo), ElementsAre(111, 238, 85, 156));
}

TEST_F(Oracle, GivesShortLastBlocksTheirOwnScales) {
  const Problem problem = make_problem(1, 129, 130, Precision::fp8_block);
  const Inputs inputs{.a = array_of(DType::e4m3, std::vector(130, 1.0)),
                      .b = array_of(DType::e4m3, std::vector(129 * 130, 1.0)),
                      .a_scales = array_of(DType::f32, {1, 10}),
                      .b_scales = array_of(DType::f32, {2, 3, 5, 7})};
  EXPECT_THAT(values_of(problem, inputs, {{0}, {0}, {127, 128}}),
              ElementsAre(128 * 2 + 2 * 30, 128 * 5 + 2 * 70));
}

TEST_F(Oracle, AppliesBothLevelsOfNvfp4Scales) {
  const Inputs inputs{.a = array_of(DType::e2m1, std::vector(32, 1.5)),
                      .b = array_of(DType::e2m1, std::vector(32, -2.0)),
                      .a_scales = array_of(DType::e4m3, {1, 2}),
                      .b_scales = array_of(DType::e4m3, {3, 0.5}),
                      .b_global_scale = array_of(DType::f32, {10}),
                      .a_global_scale = 0.5};
  EXPECT_THAT(values_of(make_problem(1, 1, 32, Precision::nvfp4), inputs, {{0}, {0}, {0}}),
              ElementsAre(-48 * 4 * 5));
}

TEST_F(Oracle, GivesEachInt4GroupItsScaleAndTheLowBitsOfItsZeroPoint) {
  const Problem problem =
      parse_problem("m=1 n=1 k=34 a=bf16 b=u4 d=f32 b_scales=group32 b_scales_type=f16 b_zero_points=1");
  const std::vector<std::byte> codes(17, std::byte{0x5B});
  const Inputs inputs{.a = array_of(DType::bf16, std::vector(34, 1.0)),
                      .b = {codes.data()},
                      .b_scales = array_of(DType::f16, {2, 100}),
                      .b_zero_points = array_of(DType::i8, {3, -1})};
  EXPECT_THAT(values_of(problem, inputs, {{0}, {0}, {0}}), ElementsAre(16 * (8 + 2) * 2 + (-4 - 10) * 100));
}

TEST_F(Oracle, NormalisesThenQuantisesAndAddsTheResidualLast) {
  Problem problem = with_quantizing_prologue(make_problem(1, 2, 2, Precision::int8), DType::bf16);
  problem.prologue = {.normalizes = true, .quantize_to = {DType::i8, Scaling::tensor}, .static_scale = true};
  problem.epilogue = {.reads_c = true, .activation = Activation::relu, .c_is_residual = true};
  // The root mean square is 4 with this eps, so the row becomes 0.25 * 7 and 1.25 * -3, and its codes 1 and
  // -3.
  const Inputs inputs{.a = array_of(DType::bf16, {1, 5}),
                      .b = array_of(DType::i8, {10, 1, 1, 1}),
                      .c = array_of(DType::bf16, {100, -200}),
                      .b_scales = array_of(DType::f32, {1, 1}),
                      .gain = array_of(DType::f32, {6, -4}),
                      .static_scale = 1.375,
                      .scalars = {.beta = 1, .norm_eps = 3, .gain_offset = 1}};
  EXPECT_THAT(values_of(problem, inputs, {{0}, {0}, {0, 1}}), ElementsAre(7 * 1.375 + 100, -200));
}

TEST_F(Oracle, ComputesEveryActivation) {
  const Inputs inputs{.a = array_of(DType::f32, {1}),
                      .b = array_of(DType::f32, {-1, 2, 3, 10}),
                      .scalars = {.clamp_min = -0.5F, .clamp_max = 1}};
  const std::vector<std::pair<Activation, std::vector<double>>> answers{
      {Activation::relu, {0, 2}},
      {Activation::clamp, {-0.5, 1}},
      {Activation::sigmoid, {0.268941, 0.880797}},
      {Activation::swish, {-0.268941, 1.761594}},
      {Activation::gelu, {-0.158808, 1.954598}},
      {Activation::swiglu, {-0.806824, 17.615942}}};
  for (const auto& [activation, answer] : answers) {
    Problem problem = make_problem(1, 4, 1, Precision::f32);
    problem.epilogue.activation = activation;
    EXPECT_THAT(values_of(problem, inputs, {{0}, {0}, {0, 1}}), Pointwise(DoubleNear(1e-6), answer))
        << name_of(activation);
  }
}

}  // namespace
}  // namespace gemmsmith::reference

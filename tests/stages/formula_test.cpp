#include "gemmsmith/stages/common/formula.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cfloat>
#include <limits>
#include <numbers>

namespace gemmsmith::stages {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

float activate(Activation activation, float x) {
  return Formula<>{.clamp_min = -1, .clamp_max = 2, .activation = activation}.activate(x);
}

TEST(Formula, ActivationsMatchTheirTextbookForms) {
  for (int step = -640; step <= 640; ++step) {
    const float x = static_cast<float>(step) / 64;
    const long double wide = x;
    const long double logistic = 1 / (1 + std::exp(-wide));
    const long double inner =
        std::sqrt(2 / std::numbers::pi_v<long double>) * (wide + 0.044715L * wide * wide * wide);
    // A rounding of the exponential's argument grows by the size of that argument.
    const auto expect_close = [&](Activation activation, long double expected, long double argument) {
      const auto bound = static_cast<double>(4 * FLT_EPSILON * (1 + std::abs(argument)) * std::abs(expected));
      EXPECT_NEAR(activate(activation, x), static_cast<double>(expected), bound + 1e-17) << x;
    };
    expect_close(Activation::sigmoid, logistic, 0);
    expect_close(Activation::swish, wide * logistic, 0);
    expect_close(Activation::gelu, wide / 2 * (1 + std::tanh(inner)), 2 * inner);
    EXPECT_EQ(activate(Activation::none, x), x);
    EXPECT_EQ(activate(Activation::relu, x), std::max(x, 0.0F));
    EXPECT_EQ(activate(Activation::clamp, x), std::min(std::max(x, -1.0F), 2.0F));
  }
}

TEST(Formula, ActivationsPassNanAndSurviveHugeValues) {
  using enum Activation;
  for (const Activation activation : {none, relu, gelu, swish, clamp, sigmoid, swiglu}) {
    EXPECT_TRUE(std::isnan(activate(activation, kNan))) << name_of(activation);
  }
  for (const Activation activation : {gelu, swish}) {
    EXPECT_EQ(activate(activation, 1e30F), 1e30F);
    EXPECT_EQ(activate(activation, -1e30F), 0);
  }
}

/// Two batches of D[2,2], with values that keep every step exact.
class FormulaOfAProblem : public testing::Test {
 protected:
  FormulaOfAProblem() {
    problem.batch = 2;
    problem.c.type = problem.d.type = DType::f32;
    problem.epilogue = {.reads_c = true, .has_bias = true, .scales_d = true};
    problem = with_dense_strides(problem);
  }

  Problem problem = make_problem(2, 2, 1, Precision::fp8_rowwise);
  std::array<float, 8> c = {1, 2, 3, 4, 5, 6, 7, 8};
  std::array<float, 8> d = {};
  std::array<float, 4> bias = {100, 200, 300, 400};
  std::array<float, 4> a_scales = {2, 3, 5, 7};
  std::array<float, 4> b_scales = {11, 13, 17, 19};
  float d_scale = 0.5;
  Operands operands = {.d = d.data(),
                       .c = c.data(),
                       .bias = bias.data(),
                       .a_scales = a_scales.data(),
                       .b_scales = b_scales.data(),
                       .d_scale = &d_scale};
};

TEST_F(FormulaOfAProblem, EveryTermComesFromItsOwnBatchRowAndColumn) {
  make_formula(problem, operands, {.alpha = 4, .beta = -2}).store(1, 1, 0, 10);
  EXPECT_EQ(d, (std::array<float, 8>{0, 0, 0, 0, 0, 0, (4 * 10 * 7 * 17 - 2 * 7 + 300) * 0.5, 0}));
}

TEST_F(FormulaOfAProblem, CIsNotReadWhenBetaIsZero) {
  c.fill(kNan);
  make_formula(problem, operands, {}).store(0, 0, 1, 1);
  EXPECT_EQ(d[1], (2 * 13 + 200) * 0.5);
}

TEST_F(FormulaOfAProblem, SwigluScalesAndBiasesEachHalfByItsOwnColumn) {
  problem.epilogue.activation = Activation::swiglu;
  make_formula(with_dense_strides(problem), operands, {}).store(0, 1, 0, -3, 2);
  EXPECT_FLOAT_EQ(d[1], static_cast<float>((2 * 3 * 13 + 200) * 0.5 / (1 + std::exp(-1.0))));
}

TEST(Formula, WideSumsKeepEveryBitOfAnInt32) {
  Problem problem = make_problem(1, 1, 1, Precision::int8);
  problem.a_scales = problem.b_scales = {};
  problem.d.type = DType::i32;
  std::int32_t d = 0;
  make_formula<double>(problem, {.d = &d}, {}).store(0, 0, 0, INT32_MAX - 1);
  EXPECT_EQ(d, INT32_MAX - 1);
}

}  // namespace
}  // namespace gemmsmith::stages

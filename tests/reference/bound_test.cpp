// The bound admits the ways of summing that the contract allows, and rejects those that it does not.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include "reference/encoding.hpp"
#include "reference/narrow_sum.hpp"
#include "reference/sum.hpp"

namespace gemmsmith::reference {
namespace {

using Summation = std::function<double(Products)>;

enum class Data : std::uint8_t { normal, same_sign, outliers };
constexpr std::array kAllData{Data::normal, Data::same_sign, Data::outliers};

/// One addition after another, each rounded to `type`.
Summation in_order(DType type) {
  return [type](Products products) {
    double sum = 0;
    for (const double product : products) sum = round_to(type, sum + product);
    return sum;
  };
}

/// The largest error of a summation over many dot products, as a share of the bound.
double worst_share(const Problem& problem, Data data, const Summation& summation) {
  constexpr std::size_t kTrials = 24;
  const std::size_t k = problem.k;
  std::mt19937_64 random(k);
  std::normal_distribution<double> normal(0, 32);
  std::vector<double> values(2 * k + kTrials);
  for (double& value : values) {
    value = data == Data::same_sign ? std::abs(normal(random)) : normal(random);
    if (data == Data::outliers) value *= random() % 256 == 0 ? 8 : 0.125;
    value = round_to(problem.a.type, value);
  }
  double worst = 0;
  std::vector<double> products(k);
  for (std::size_t trial = 0; trial < kTrials; ++trial) {
    const Products a = Products(values).first(k);
    const Products b = Products(values).subspan(k + trial, k);
    std::ranges::transform(a, b, products.begin(), std::multiplies{});
    const Bounded exact = dot(a, b, accumulation_of(problem, DeviceKind::cuda));
    worst = std::max(worst, std::abs(summation(products) - exact.value) / exact.bound);
  }
  return worst;
}

Problem of_length(std::int64_t k, Precision precision) { return make_problem(1, 1, k, precision); }

TEST(Bound, AdmitsRoundedWeightsButNotTruncatedOnesOrAWrongZeroPoint) {
  constexpr std::size_t kLength = 4096;
  const Problem problem = of_length(kLength, Precision::int4_weight);
  std::mt19937_64 random(1);
  std::normal_distribution<double> normal;
  std::vector<double> tokens(kLength);
  Weights weights{tokens};
  double scale = 1;
  for (std::size_t i = 0; i < kLength; ++i) {
    if (i % 128 == 0) scale = round_to(DType::bf16, 1 + std::abs(normal(random)));
    tokens[i] = round_to(DType::bf16, std::abs(normal(random)));
    weights.values[i] = static_cast<double>(random() % 8) * scale;
  }
  weights.find_roundings(accumulation_of(problem, DeviceKind::cuda));
  const auto admits = [&](const auto& used) {
    // The sum's own term is left out, so that only that of the weights is tested.
    const Bounded exact = dot(tokens, weights, {});
    double sum = 0;
    for (std::size_t i = 0; i < kLength; ++i) sum += tokens[i] * used(i, weights.values[i]);
    return std::abs(sum - exact.value) <= exact.bound;
  };
  const auto rounded = [](std::size_t, double weight) { return round_to(DType::bf16, weight); };
  EXPECT_TRUE(admits(rounded));
  EXPECT_TRUE(admits([&](std::size_t i, double weight) { return i < 1000 ? rounded(i, weight) : weight; }));
  EXPECT_FALSE(admits(
      [](std::size_t, double weight) { return decode(DType::bf16, encode(DType::f32, weight) >> 16); }));
  EXPECT_FALSE(admits([](std::size_t i, double weight) { return i < 32 ? weight + 1 : weight; }));
}

TEST(Bound, AdmitsFp32Sums) {
  for (const Data data : kAllData) {
    for (const std::int64_t k : {3, 100, 4096})
      EXPECT_LT(worst_share(of_length(k, Precision::bf16), data, in_order(DType::f32)), 1) << k;
  }
}

TEST(Bound, RejectsAMissingProductEvenAtLongK) {
  const auto without_first = [](Products products) { return in_order(DType::f32)(products.subspan(1)); };
  EXPECT_GT(worst_share(of_length(4096, Precision::bf16), Data::normal, without_first), 1);
}

TEST(Bound, RejectsPartsOfKThatAreRoundedToBf16) {
  const auto halves = [](Products products) {
    const auto part = [](Products some) { return round_to(DType::bf16, in_order(DType::f32)(some)); };
    return part(products.first(products.size() / 2)) + part(products.last(products.size() / 2));
  };
  for (const Data data : kAllData) EXPECT_GT(worst_share(of_length(512, Precision::bf16), data, halves), 1);
}

TEST(Bound, AdmitsPromotedFp8Sums) {
  for (const Data data : kAllData) {
    for (const std::int64_t k : {32, 128, 640, 8192})
      EXPECT_LT(worst_share(of_length(k, Precision::fp8_tensor), data, promoted_sum), 1) << k;
  }
}

TEST(Bound, AdmitsUnpromotedFp8SumsWithFastAccum) {
  Problem problem = of_length(8192, Precision::fp8_tensor);
  problem.numerics.fast_accum = true;
  for (const Data data : kAllData) EXPECT_LT(worst_share(problem, data, narrow_sum), 1);
}

// With mixed signs the truncations cancel, promoted or not.
TEST(Bound, RejectsUnpromotedFp8SumsOfSameSignData) {
  EXPECT_GT(worst_share(of_length(8192, Precision::fp8_tensor), Data::same_sign, narrow_sum), 1);
}

TEST(Bound, IsZeroForIntegers) {
  const std::vector<double> values(1000, 127);
  const Bounded sum =
      dot(values, values, accumulation_of(of_length(1000, Precision::int8), DeviceKind::cuda));
  EXPECT_EQ(sum.value, 16'129'000);
  EXPECT_EQ(sum.bound, 0);
}

}  // namespace
}  // namespace gemmsmith::reference

// A layer's bound admits what the contract allows, and catches the mistakes that a kernel could make.
#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <functional>

#include "conformance/cases.hpp"
#include "reference/factor.hpp"
#include "reference/groups.hpp"
#include "reference/narrow_sum.hpp"

namespace gemmsmith::reference {
namespace {

using testing::HasSubstr;
using Line = std::vector<double>;

/// Takes a CPU's operands.
Inputs inputs_of(const Operands& operands) {
  const auto array = [](const void* data) { return Array{static_cast<const std::byte*>(data)}; };
  return {.a = array(operands.a),
          .b = array(operands.b),
          .bias = array(operands.bias),
          .b_scales = array(operands.b_scales),
          .groups = array(operands.groups),
          .router_weights = array(operands.router_weights),
          .down = array(operands.down),
          .down_scales = array(operands.down_scales),
          .down_bias = array(operands.down_bias)};
}

/// A SwiGLU layer as a plain kernel would compute it, with every rounding that it may make.
class PlainLayer {
 public:
  PlainLayer(const Problem& layer, const Inputs& inputs, bool narrow)
      : layer_(layer), inputs_(inputs), narrow_(narrow) {}

  [[nodiscard]] Line token(std::int64_t row) const {
    Line x(layer_.k);
    Factor(layer_, inputs_, Operand::a).read(0, row, x);
    const std::int64_t top = layer_.experts.top;
    const Elements weights{layout_of(layer_, Operand::router_weights), inputs_.router_weights};
    Line sums(layer_.k);
    for (std::int64_t slot = 0; slot < top; ++slot) {
      const std::int32_t expert = groups_of(layer_, inputs_)[row * top + slot];
      if (expert == kNoGroup) continue;
      const Line both = product(x, expert, Operand::b);
      Line hidden(layer_.n / 2);
      for (std::size_t i = 0; i < hidden.size(); ++i)
        hidden[i] = round_to(layer_.d.type, both[i] / (1 + std::exp(-both[i])) * both[hidden.size() + i]);
      const Line result = product(hidden, expert, Operand::down);
      for (std::size_t j = 0; j < sums.size(); ++j)
        sums[j] =
            round_to(DType::f32, sums[j] + weights.at(0, row, slot) * round_to(layer_.d.type, result[j]));
    }
    return sums;
  }

 private:
  void quantize(Line& line) const {
    const auto [type, scaling] = layer_.prologue.quantize_to;
    const std::size_t block = scaling == Scaling::block ? 128 : line.size();
    for (std::size_t first = 0; first < line.size(); first += block) {
      const auto values = std::span(line).subspan(first, std::min(block, line.size() - first));
      double largest = 0;
      for (const double value : values) largest = std::max(largest, std::abs(value));
      const double scale = round_to(DType::f32, largest / round_to(type, HUGE_VAL));
      for (double& value : values) value = scale * round_to(type, round_to(DType::f32, value / scale));
    }
  }

  [[nodiscard]] Line product(Line x, std::int32_t expert, Operand operand) const {
    if (layer_.prologue.quantizes()) quantize(x);
    const bool first = operand == Operand::b;
    const Factor weights(layer_, inputs_, operand);
    const Elements bias{layout_of(layer_, first ? Operand::bias : Operand::down_bias),
                        first ? inputs_.bias : inputs_.down_bias};
    Line results(first ? layer_.n : layer_.k);
    Line terms(x.size());
    for (std::int64_t j = 0; j < std::ssize(results); ++j) {
      weights.read(expert, j, terms);
      float sum = 0;
      double exact = 0;
      for (std::size_t i = 0; i < x.size(); ++i) {
        terms[i] *= x[i];
        sum += static_cast<float>(terms[i]);
        exact += terms[i];
      }
      const double total = narrow_ ? promoted_sum(terms) : layer_.b.type == DType::i8 ? exact : sum;
      results[j] = round_to(DType::f32, total * weights.scale(expert, j) + bias.at(expert, 0, j));
    }
    return results;
  }

  const Problem& layer_;
  const Inputs& inputs_;
  bool narrow_;
};

/// It is judged as a GPU's result, whose bound is the wider one.
class LayerBound : public testing::TestWithParam<Precision> {
 protected:
  static constexpr std::int64_t kTop = 8;

  static Problem biased_layer() {
    Problem layer = make_experts(1, {12, kTop, 512, 192}, GetParam());
    layer.epilogue.has_bias = layer.experts.has_down_bias = true;
    return with_dense_strides(layer);
  }

  /// The verdict on a result from operands of which one was changed.
  template <typename Element>
  std::string verdict_with(Array Inputs::* member, Operand operand,
                           const std::function<void(std::span<Element>)>& change) {
    std::vector<Element> copy(extent_of(layer_, operand).bytes() / sizeof(Element));
    std::memcpy(copy.data(), (inputs_.*member).data, copy.size() * sizeof(Element));
    change(copy);
    Inputs changed = inputs_;
    changed.*member = {reinterpret_cast<const std::byte*>(copy.data())};
    return verdict(inputs_, changed);
  }

  [[nodiscard]] std::string verdict(const Inputs& right, const Inputs& used) const {
    const Line sums = PlainLayer(layer_, used, is_fp8(layer_.b.type)).token(0);
    std::vector<std::byte> d(extent_of(layer_, Operand::d).bytes());
    for (std::int64_t j = 0; j < layer_.k; ++j)
      store_code(layer_.d.type, d.data(), j, encode(layer_.d.type, sums[j]));
    return Checker(layer_, right, DeviceKind::cuda, 1).find_fault(d.data()).value_or("");
  }

  measure::Testbed testbed_{find_device("cpu")};
  Problem layer_ = biased_layer();
  measure::Fixture fixture_{testbed_, layer_};
  Inputs inputs_ = inputs_of(fixture_.operands());
};

INSTANTIATE_TEST_SUITE_P(, LayerBound,
                         testing::Values(Precision::bf16, Precision::f16, Precision::fp8_block,
                                         Precision::int8, Precision::mxfp4_weight),
                         [](const auto& precision) { return std::string(name_of(precision.param)); });

TEST_P(LayerBound, AdmitsEveryRoundingOnAnyData) {
  using measure::Values;
  for (const Values values : {Values::normal, Values::same_sign, Values::outliers}) {
    const measure::Fixture fixture(testbed_, layer_, {.values = values, .seed = 3});
    const Inputs inputs = inputs_of(fixture.operands());
    EXPECT_EQ(verdict(inputs, inputs), "");
  }
  // The errors of slots with the same expert are the same.
  const std::vector<std::int32_t> ids(kTop, 5);
  inputs_.groups = {reinterpret_cast<const std::byte*>(ids.data())};
  EXPECT_EQ(verdict(inputs_, inputs_), "");
}

TEST_P(LayerBound, CatchesOneWrongSlotAmongEight) {
  const auto with_ids = [&](const auto& change) {
    return verdict_with<std::int32_t>(&Inputs::groups, Operand::groups, change);
  };
  EXPECT_THAT(with_ids([](auto ids) { ids[3] = -1; }), HasSubstr("expected")) << "a slot is lost";
  EXPECT_THAT(with_ids([](auto ids) { ids[3] = (ids[3] + 1) % 12; }), HasSubstr("expected"))
      << "a wrong expert";
  const auto swap_extremes = [](auto weights) {
    std::iter_swap(std::ranges::min_element(weights), std::ranges::max_element(weights));
  };
  EXPECT_THAT(verdict_with<float>(&Inputs::router_weights, Operand::router_weights, swap_extremes),
              HasSubstr("expected"));
}

TEST_P(LayerBound, CatchesOneExpertsMissingBias) {
  const std::int64_t expert = groups_of(layer_, inputs_)[0];
  const auto without = [&](std::int64_t width) {
    return [=](std::span<float> biases) { std::ranges::fill(biases.subspan(expert * width, width), 0.0F); };
  };
  EXPECT_THAT(verdict_with<float>(&Inputs::bias, Operand::bias, without(layer_.n)), HasSubstr("expected"));
  EXPECT_THAT(verdict_with<float>(&Inputs::down_bias, Operand::down_bias, without(layer_.k)),
              HasSubstr("expected"));
}

TEST_P(LayerBound, CatchesTheNeighboursScaleInOneBlock) {
  if (!varies_along_k(layer_.b_scales.kind)) GTEST_SKIP() << "the weights have no blocks";
  for (const auto& [member, operand] :
       {std::pair(&Inputs::b_scales, Operand::b_scales), {&Inputs::down_scales, Operand::down_scales}}) {
    const Extent extent = extent_of(layer_, operand);
    const std::int64_t size = bytes_of(extent.type, 1);
    const auto repeat_a_block = [&](std::span<std::byte> scales) {
      for (std::int64_t end = extent.ld * size; end <= std::ssize(scales); end += extent.ld * size)
        std::memcpy(&scales[end - size], &scales[end - 2 * size], size);
    };
    EXPECT_THAT(verdict_with<std::byte>(member, operand, repeat_a_block), HasSubstr("expected"));
  }
}

TEST(LayerChecker, FindsNanInATokenOutsideTheSample) {
  measure::Testbed testbed(find_device("cpu"));
  const Problem layer = make_experts(500, {4, 2, 16, 16}, Precision::bf16);
  measure::Fixture fixture(testbed, layer, {.oracle_work = 1, .routing = measure::Routing::nowhere});
  const auto d = std::span(static_cast<std::uint16_t*>(fixture.operands().d), layer.m * layer.k);
  std::ranges::fill(d, 0);
  EXPECT_EQ(fixture.judge().reason, "");
  ASSERT_FALSE(std::ranges::binary_search(sample(layer, 1).rows, 123));
  d[123 * layer.k + 5] = 0x7FC0;
  EXPECT_THAT(fixture.judge().reason, HasSubstr("row 123, column 5"));
}

std::vector<std::int32_t> groups_from(Grouping grouping, std::int64_t m, std::int64_t batch,
                                      const std::vector<std::int32_t>& given) {
  return groups_of({.m = m, .batch = batch, .grouping = grouping},
                   {.groups = {reinterpret_cast<const std::byte*>(given.data())}});
}

TEST(Groups, WrongNumbersHaveTheMeaningThatTheHeaderGives) {
  using testing::ElementsAre;
  EXPECT_THAT(groups_from(Grouping::offsets, 5, 5, {-4, 2, 1, 3, 99}), ElementsAre(1, 1, 3, 4, 4));
  EXPECT_THAT(groups_from(Grouping::offsets, 3, 2, {1, 1}), ElementsAre(0, -1, -1));
  EXPECT_THAT(groups_from(Grouping::row_ids, 4, 2, {1, -7, 2, 0}), ElementsAre(1, -1, -1, 0));
  EXPECT_THAT(groups_from(Grouping::counts, 2, 3, {1, -1, 9}), ElementsAre(0, -1, -1, -1, 2, 2));
}

TEST(Groups, ARowOfNoGroupMustKeepItsPoison) {
  measure::Testbed testbed(find_device("cpu"));
  const auto [problem, options, vendor, more] =
      conformance::grouped_case({6, 8, 16}, 3, Grouping::counts, Precision::bf16, measure::Routing::nowhere);
  measure::Fixture fixture(testbed, problem, options);
  EXPECT_EQ(fixture.judge().reason, "");
  static_cast<std::uint16_t*>(fixture.operands().d)[(6 + 4) * 8 + 7] = 0;
  EXPECT_THAT(fixture.judge().reason, HasSubstr("D[batch 1, row 4] is in no group"));
  fixture.reset_output();
  fixture.reroute(measure::Routing::even, 0);
  EXPECT_THAT(fixture.judge().reason, HasSubstr("still holds its poison"));
}

}  // namespace
}  // namespace gemmsmith::reference

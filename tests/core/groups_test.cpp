// The rules of groups and of layers of experts, and what refuses them.
#include <array>
#include <cmath>

#include "gemmsmith/gemmsmith.h"
#include "gemmsmith/gemmsmith.hpp"
#include "runtime/c_structures.hpp"
#include "support.hpp"

namespace gemmsmith {
namespace {

using test::refuses;

/// The problem with some words of its text replaced or added.
Problem changed(const Problem& problem, std::string_view words) {
  std::string text = to_string(problem) + ' ';
  for (std::size_t end = words.find('='); end != std::string_view::npos; end = words.find('=', end + 1)) {
    const std::size_t start = words.rfind(' ', end) + 1;
    const std::size_t old = (' ' + text).find(' ' + std::string(words.substr(start, end + 1 - start)));
    if (old != std::string::npos) text.erase(old, text.find(' ', old) - old);
  }
  return parse_problem(text.append(words));
}

Problem layer(Precision precision = Precision::bf16) { return make_experts(3, {4, 2, 256, 192}, precision); }
Problem groups() { return parse_problem("m=3 n=8 k=8 batch=4 a=bf16 b=bf16 d=bf16 grouping=offsets"); }

TEST(ValidateGroups, NamesTheArgumentItsValueAndTheRule) {
  const Problem block = layer(Precision::fp8_block);
  const std::vector<std::pair<Problem, std::string>> faults = {
      {changed(groups(), "batch=4097"), "at most 4096 groups"},
      {changed(groups(), "m=2147483648"), "m is 2147483648, but must be below 2^31"},
      {changed(groups(), "m=536870912 grouping=counts"), "batch is 4, but their product"},
      {changed(groups(), "reads_c=1"), "take no C"},
      {changed(groups(), "d_batch_stride=24"), "d.batch_stride is 24, but must be 0"},
      {with_quantizing_prologue(changed(groups(), "a=i8 b=i8 a_scales=tensor"), DType::bf16),
       "rows that are in no group"},
      {changed(layer(), "top=257"), "experts.top is 257, but must lie between 0 and 256"},
      {changed(layer(), "m=1073741824"), "experts.top is 2, but their product"},
      {changed(layer(), "mapped_ids=-1"), "experts.mapped_ids is -1"},
      {changed(layer(), "n=383"), "swiglu needs an even n"},
      {changed(layer(), "expert_activation=relu2 interleaved=1"), "relu2 has no gate"},
      {changed(layer(), "activation=relu"), "epilogue.activation must be none"},
      {changed(layer(), "scales_d=1"), "has no d_scale"},
      {changed(layer(), "d=e4m3"), "d.type is e4m3, but must be f32, f16 or bf16"},
      {changed(layer(), "router=i32"), "experts.router_type is i32"},
      {changed(layer(), "down=f16"), "experts.down is f16 with the scaling none, but must be like B"},
      {changed(layer(), "down_order=packed"), "both must be packed, or both plain"},
      {changed(layer(), "down_ld=191"), "down.ld is 191, but must be at least 192"},
      {changed(block, "down_scales_ld=1"), "down_scales.ld is 1, but must be at least 2"},
      {changed(block, "b_scales_order=col_major b_scales_ld=3"), "a col_major matrix [4, 2]"},
      {changed(block, "static_hidden_scale=1"), "the tokens' scaling is block, not tensor"},
      {changed(layer(Precision::int8), "b_scales=none"), "i8 experts need scales"},
      {changed(layer(Precision::int8), "n=262144"), "at most 131071 hidden columns"},
      {changed(layer(Precision::mxfp4_weight), "d=f32"), "must be f16 or bf16 in a layer of e2m1"},
      {changed(layer(Precision::int4_weight), "b_zero_points=1"), "the same type and has_zero_points"},
      {layer(Precision::mxfp4), "the tokens are e2m1"},
      {layer(Precision::f64), "d.type is f64"},
  };
  for (const auto& fault : faults) EXPECT_TRUE(refuses([&] { validate(fault.first); }, fault.second));
}

TEST(ValidateGroups, ALayerIsPackedAndQuantisedAsItsTwoProducts) {
  const Device& cpu = find_device("cpu");
  const Problem block = layer(Precision::fp8_block);
  EXPECT_TRUE(
      refuses([&] { static_cast<void>(packed_bytes(block, cpu)); }, "up_product and its down_product"));
  EXPECT_TRUE(refuses([&] { quantize(block, Input::b, nullptr, {}, {}, cpu); }, "the up projection apart"));
  EXPECT_TRUE(refuses([] { up_product(groups()); }, "the grouping is offsets"));
  EXPECT_GE(packed_bytes(up_product(block), cpu), 4 * 384 * 256);
  EXPECT_GE(packed_bytes(down_product(block), cpu), 4 * 192 * 256);
}

TEST(TableKey, OfALayerKeepsWhatDecidesItsKernels) {
  const std::string key = table_key(layer());
  for (const char* words : {"m=700", "wide_ids=1 router=bf16", "bias=f16", "down_ld=256"})
    EXPECT_EQ(table_key(changed(layer(), words)), key) << words;
  for (const char* words :
       {"top=3", "batch=5", "mapped_ids=8", "interleaved=1", "has_down_bias=1", "down_order=row_major"})
    EXPECT_NE(table_key(changed(layer(), words)), key) << words;
  EXPECT_NE(table_key(groups()), table_key(changed(groups(), "grouping=row_ids")));
}

/// One token of one element meets the second of two experts, whose gate is 2 and whose up projection is 3.
class TinyLayer : public testing::Test {
 protected:
  void SetUp() override {
    const gemmsmith_expert_sizes sizes{2, 1, 1, 1};
    ASSERT_EQ(gemmsmith_make_experts(1, &sizes, "f32", GEMMSMITH_EXPERT_SWIGLU, &layer_), GEMMSMITH_OK);
    ASSERT_EQ(gemmsmith_find_device("cpu", &cpu_), GEMMSMITH_OK);
  }

  /// Returns the error, if any.
  std::string run(const gemmsmith_scalars& scalars) {
    const std::array<float, 4> up{9, 9, 2, 3};
    const std::array<float, 2> down{9, 10};
    const float x = 1;
    const float weight = 0.5;
    const std::int32_t id = 1;
    const gemmsmith_operands operands{
        .a = &x, .b = up.data(), .d = &d_, .groups = &id, .router_weights = &weight, .down = down.data()};
    return gemmsmith_matmul(&layer_, &operands, &scalars, cpu_, nullptr) == GEMMSMITH_OK
               ? ""
               : gemmsmith_last_error();
  }

  gemmsmith_problem layer_{};
  const gemmsmith_device* cpu_ = nullptr;
  float d_ = 0;
};

TEST_F(TinyLayer, ZerosInCsScalarsMeanPlainSwiglu) {
  ASSERT_EQ(run({.alpha = 1}), "");
  EXPECT_NEAR(d_, 5 * 3 * 2 / (1 + std::exp(-2)), 1e-4);
  ASSERT_EQ(run({.alpha = 1, .gate_slope = 3, .gate_limit = 1, .up_offset = 1}), "");
  EXPECT_NEAR(d_, 5 * 2 / (1 + std::exp(-3)), 1e-4);
}

TEST_F(TinyLayer, ScalarsThatItWouldIgnoreOrCannotUseAreRefused) {
  EXPECT_TRUE(run({.alpha = 2}).starts_with("scalars.alpha is 2"));
  EXPECT_TRUE(run({.alpha = 1, .gate_slope = -1}).starts_with("scalars.gate_slope is -1"));
  EXPECT_TRUE(run({.alpha = 1, .gate_limit = NAN}).starts_with("scalars.gate_limit is nan"));
  EXPECT_TRUE(run({.alpha = 1, .up_offset = INFINITY}).starts_with("scalars.up_offset is inf"));
  layer_.experts.activation = GEMMSMITH_EXPERT_GEGLU;
  EXPECT_TRUE(run({.alpha = 1, .gate_limit = 7}).ends_with("only swiglu takes them, not geglu"));
}

TEST(CAbi, KeepsEveryFieldOfALayer) {
  for (const char* words :
       {"mapped_ids=9", "wide_ids=1", "router=f16", "weight_on_input=1", "expert_activation=relu2",
        "interleaved=1", "has_down_bias=1", "static_hidden_scale=1", "down_ld=300 down_alignment=4",
        "down_scales_order=col_major"}) {
    const Problem ours = changed(layer(Precision::fp8_block), words);
    EXPECT_TRUE(from_c(to_c(ours)) == ours) << words;
  }
  const gemmsmith_problem theirs = to_c(changed(layer(), "expert_activation=relu2"));
  EXPECT_EQ(theirs.experts.activation, GEMMSMITH_EXPERT_RELU2);
  EXPECT_EQ(theirs.grouping, GEMMSMITH_GROUPING_ROUTED);
  gemmsmith_problem product{};
  ASSERT_EQ(gemmsmith_up_product(&theirs, &product), GEMMSMITH_OK);
  EXPECT_EQ(product.k, 256);
  ASSERT_EQ(gemmsmith_down_product(&theirs, &product), GEMMSMITH_OK);
  EXPECT_EQ(product.k, 384);
}

}  // namespace
}  // namespace gemmsmith

#include "gemmsmith/features.hpp"

#include <gtest/gtest.h>

#include <string>

#include "support.hpp"

namespace gemmsmith {
namespace {

using test::refuses;

Problem parsed(const std::string& words) { return parse_problem("m=4 n=8 k=32 " + words); }

TEST(Features, ADenseFamilyTakesNothingThatCameLater) {
  for (const Scheme& scheme : kSchemes) {
    const Problem problem = make_problem(4, 8, 32, scheme.precision);
    const bool came_later = problem.widens_weights() && problem.b.type != DType::e2m1;
    EXPECT_NE(kDenseProduct.covers(features_of(problem)), came_later) << scheme.name;
    EXPECT_TRUE(with_weight_only(kDenseProduct).covers(features_of(problem))) << scheme.name;
  }
  for (const auto& [words, lacking] :
       {std::pair{"norm=1", "a norm"},
        {"quantize=e4m3 quantize_scales=rowwise", "quantising the tokens"},
        {"reads_c=1 residual=1 activation=relu", "a residual after an activation"}}) {
    const Problem problem = parsed(std::string("a=bf16 b=bf16 d=bf16 ") + words);
    EXPECT_FALSE(kDenseProduct.covers(features_of(problem))) << words;
    EXPECT_TRUE(refuses<Unsupported>([&] { kDenseProduct.require(problem); }, lacking));
  }
}

TEST(Features, TypesScalingsAndActivationsAreNamed) {
  const Problem problem = parsed("a=e4m3 b=e5m2 d=bf16 b_scales=rowwise activation=gelu");
  const auto lacks = [&](auto member, const char* name) {
    return refuses<Unsupported>([&] { kDenseProduct.without(member).require(problem); }, name);
  };
  EXPECT_TRUE(lacks(DType::e5m2, "inputs of e5m2"));
  EXPECT_TRUE(lacks(Scaling::rowwise, "the scaling rowwise"));
  EXPECT_TRUE(lacks(Activation::gelu, "the activation gelu"));
}

TEST(Prologue, NamesTheRuleThatIsBroken) {
  const auto fails = [](const std::string& words, const char* message) {
    return refuses([&] { validate(parsed("d=bf16 " + words)); }, message);
  };
  EXPECT_TRUE(fails("a=e4m3 b=e4m3 norm=1", "a prologue takes f32, f16 or bf16"));
  EXPECT_TRUE(fails("a=bf16 b=bf16 norm=1 batch=2", "batch is 2"));
  EXPECT_TRUE(fails("a=bf16 b=bf16 norm=1 gain=i8", "gain_type is i8"));
  EXPECT_TRUE(fails("a=bf16 b=bf16 norm=1 a_ld=31", "a.ld is 31"));
  EXPECT_TRUE(fails("a=bf16 b=i8 quantize=i8 quantize_scales=block", "do not go together"));
  EXPECT_TRUE(fails("a=bf16 b=i8 quantize=e4m3 quantize_scales=rowwise", "b.type is i8"));
  EXPECT_TRUE(fails("a=bf16 b=i8 quantize=i8 quantize_scales=rowwise static_scale=1", "static_scale is set"));
  EXPECT_TRUE(
      fails("a=bf16 b=i8 quantize=i8 quantize_scales=tensor batch_invariant=1", "one scale from all tokens"));
}

}  // namespace
}  // namespace gemmsmith

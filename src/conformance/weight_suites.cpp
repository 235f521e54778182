#include "conformance/weight_suites.hpp"

#include <algorithm>

#include "gemmsmith/pack.hpp"

namespace gemmsmith::conformance {
namespace {

struct Form {
  DType tokens;
  DType weights;
  Scaling scaling;
  ScaleType scale_type = ScaleType::standard;
  bool has_zero_points = false;

  [[nodiscard]] Problem applied_to(Problem problem, bool packed) const {
    problem.a.type = problem.c.type = problem.d.type = is_fp8(tokens) ? DType::bf16 : tokens;
    if (is_fp8(tokens)) problem.prologue.quantize_to = {tokens, Scaling::rowwise};
    problem.b.type = weights;
    problem.b_scales = {.kind = scaling, .type = scale_type, .has_zero_points = has_zero_points};
    if (problem.routed()) {
      problem.experts.down = problem.b;
      problem.experts.down_scales = problem.b_scales;
    }
    problem = with_dense_strides(problem);
    return packed ? with_packed_weights(problem) : problem;
  }
};

constexpr auto kForms = std::to_array<Form>({
    {DType::bf16, DType::u4, Scaling::group128, ScaleType::bf16},
    {DType::bf16, DType::u4, Scaling::group128, ScaleType::f16, true},
    {DType::f16, DType::u4, Scaling::group64, ScaleType::bf16, true},
    {DType::f16, DType::u4, Scaling::group32, ScaleType::f16},
    {DType::f32, DType::u4, Scaling::group32, ScaleType::standard, true},
    {DType::f16, DType::u4, Scaling::rowwise, ScaleType::f16, true},
    {DType::bf16, DType::u4, Scaling::rowwise, ScaleType::standard, true},
    {DType::bf16, DType::e4m3, Scaling::block},
    {DType::f16, DType::e4m3, Scaling::block, ScaleType::bf16},
    {DType::bf16, DType::e4m3, Scaling::tensor, ScaleType::bf16},
    {DType::f16, DType::e4m3, Scaling::rowwise},
    {DType::bf16, DType::i8, Scaling::rowwise, ScaleType::f16},
    {DType::f16, DType::i8, Scaling::tensor},
    {DType::bf16, DType::e2m1, Scaling::nv},
    {DType::f16, DType::e2m1, Scaling::nv},
    {DType::f16, DType::u4, Scaling::group128, ScaleType::f16, true},
    {DType::bf16, DType::u4, Scaling::group64, ScaleType::bf16, true},
    {DType::e4m3, DType::u4, Scaling::group128, ScaleType::bf16},
    {DType::e4m3, DType::u4, Scaling::group128, ScaleType::f16, true},
    {DType::e4m3, DType::u4, Scaling::group32, ScaleType::f16},
    {DType::e4m3, DType::u4, Scaling::rowwise, ScaleType::standard, true},
    {DType::bf16, DType::e2m1, Scaling::mx},
});

}  // namespace

std::vector<Problem> in_weight_only_forms(const Problem& product) {
  std::vector<Problem> problems(kForms.size());
  std::ranges::transform(kForms, problems.begin(),
                         [&](const Form& form) { return form.applied_to(product, true); });
  return problems;
}

std::vector<Case> weight_only(bool large, std::uint64_t seed) {
  std::vector<Case> cases;
  for (const Form& form : kForms) {
    // These end in a short group, the second in the middle of a byte.
    cases.push_back(dense_case(form.applied_to(make_problem(2, 144, 720, Precision::bf16), true)));
    cases.push_back(dense_case(form.applied_to(make_problem(19, 131, 203, Precision::bf16), false)));
    cases.back().options.values = measure::Values::non_finite;

    Problem fused = make_problem(large ? 136 : 12, 288, 384, Precision::bf16);
    fused.prologue.normalizes = true;
    fused.epilogue = {.reads_c = true, .activation = Activation::swiglu, .c_is_residual = true};
    cases.push_back(dense_case(form.applied_to(fused, true)));
    cases.back().options.values = measure::Values::same_sign;

    // The up projection starts in the middle of a block of scales.
    const Problem layer = make_experts(large ? 70 : 5, {4, 2, 160, 192}, Precision::bf16);
    cases.push_back({form.applied_to(layer, true), {.routing = measure::Routing::hostile}});
    if (!large) continue;

    // These reach Hopper's direct kernels, and its dequantising tiles with splits of K.
    for (const Shape shape : {Shape{5, 4226, 2304}, {7, 1096, 2888}, {30, 1096, 4160}, {300, 776, 1536}}) {
      const Problem aligned = make_problem(shape.m, shape.n, shape.k, Precision::bf16);
      cases.emplace_back(dense_case(form.applied_to(aligned, shape.m != 30))).more = 12;
    }
  }
  // There are more groups than a group has elements.
  cases.push_back(dense_case({3, 128, 16640}, Precision::int4_weight, Order::packed));
  for (Case& test : cases) test.options.seed = seed++;
  return cases;
}

}  // namespace gemmsmith::conformance

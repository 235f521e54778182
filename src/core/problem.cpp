#include "gemmsmith/problem.hpp"

#include "core/extent.hpp"

namespace gemmsmith {
namespace {

struct Recipe {
  DType a;
  DType b;
  DType d;
  Scaling a_scaling = Scaling::none;
  Scaling b_scaling = Scaling::none;
};

Recipe recipe_of(Precision precision) {
  using enum DType;
  switch (precision) {
    case Precision::f64: return {f64, f64, f64};
    case Precision::f32: return {f32, f32, f32};
    case Precision::f16: return {f16, f16, f16};
    case Precision::bf16: return {bf16, bf16, bf16};
    case Precision::fp8_tensor: return {e4m3, e4m3, bf16, Scaling::tensor, Scaling::tensor};
    case Precision::fp8_rowwise: return {e4m3, e4m3, bf16, Scaling::rowwise, Scaling::rowwise};
    case Precision::fp8_block: return {e4m3, e4m3, bf16, Scaling::block, Scaling::block};
    case Precision::int8: return {i8, i8, bf16, Scaling::rowwise, Scaling::rowwise};
    case Precision::mxfp4: return {e2m1, e2m1, bf16, Scaling::mx, Scaling::mx};
    case Precision::mxfp4_weight: return {bf16, e2m1, bf16, Scaling::none, Scaling::mx};
    default: return {e2m1, e2m1, bf16, Scaling::nv, Scaling::nv};
  }
}

/// Rows of 4-bit elements start on a byte.
std::int64_t dense_ld(const Extent& extent) {
  if (extent.order == Order::packed) return 0;
  return saturating_fma(1, extent.run_length(), extent.type == DType::e2m1 ? extent.run_length() % 2 : 0);
}

std::int64_t dense_batch_stride(const Extent& extent) {
  if (extent.batch <= 1) return 0;
  return extent.order == Order::packed ? 1 : saturating_fma(extent.runs(), dense_ld(extent));
}

}  // namespace

Problem make_problem(std::int64_t m, std::int64_t n, std::int64_t k, Precision precision,
                     Order weight_order) {
  const Recipe recipe = recipe_of(precision);
  return with_dense_strides({.m = m,
                             .n = n,
                             .k = k,
                             .a = {.type = recipe.a},
                             .b = {.type = recipe.b, .order = weight_order},
                             .c = {.type = recipe.d},
                             .d = {.type = recipe.d},
                             .a_scales = {.kind = recipe.a_scaling},
                             .b_scales = {.kind = recipe.b_scaling}});
}

Problem with_dense_strides(Problem problem) {
  const auto tighten = [](auto& strides, const Extent& extent, bool has_ld = true) {
    strides.ld = has_ld ? dense_ld(extent) : 0;
    strides.batch_stride = dense_batch_stride(extent);
  };
  // C gets its strides even when it is not read, so that setting `reads_c` is enough to use it.
  Problem reading_c = problem;
  reading_c.epilogue.reads_c = true;
  tighten(problem.a, extent_of(problem, Operand::a));
  tighten(problem.b, extent_of(problem, Operand::b));
  tighten(problem.c, extent_of(reading_c, Operand::c));
  tighten(problem.d, extent_of(problem, Operand::d));
  tighten(problem.a_scales, extent_of(problem, Operand::a_scales), varies_along_k(problem.a_scales.kind));
  tighten(problem.b_scales, extent_of(problem, Operand::b_scales), varies_along_k(problem.b_scales.kind));
  problem.epilogue.bias_batch_stride = dense_batch_stride(extent_of(problem, Operand::bias));
  return problem;
}

}  // namespace gemmsmith

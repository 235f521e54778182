#include "workload/blas_call.hpp"

#include <algorithm>
#include <utility>

#include "core/operands.hpp"
#include "gemmsmith/error.hpp"
#include "gemmsmith/features.hpp"

namespace gemmsmith::workload {
namespace {

Matrix to_matrix(const BlasMatrix& matrix) {
  return {.type = matrix.type, .order = matrix.transposed ? Order::col_major : Order::row_major};
}

}  // namespace

BlasCall with_column_major_result(BlasCall call) {
  if (call.epilogue.reads_c && call.c.transposed != call.d.transposed)
    throw Unsupported("a C in another order than D is not supported");
  if (!call.d.transposed) return call;
  if (call.epilogue.has_bias) throw Unsupported("a bias for each token is not supported");
  std::swap(call.m, call.n);
  std::swap(call.a, call.b);
  for (BlasMatrix* matrix : {&call.a, &call.b, &call.c, &call.d}) matrix->transposed = !matrix->transposed;
  return call;
}

Problem to_problem(const BlasCall& call) {
  Problem problem{.m = call.n,
                  .n = call.m,
                  .k = call.k,
                  .batch = call.batch,
                  .a = to_matrix(call.b),
                  .b = to_matrix(call.a),
                  .c = to_matrix(call.epilogue.reads_c ? call.c : call.d),
                  .d = to_matrix(call.d),
                  .a_scales = {.kind = call.b.scaling},
                  .b_scales = {.kind = call.a.scaling},
                  .epilogue = call.epilogue,
                  .numerics = call.numerics};
  if (call.swizzled_a) problem.b.order = Order::packed;
  if (!call.epilogue.has_bias) problem.epilogue.bias_type = Epilogue{}.bias_type;
  // cuBLASLt stores the activations' block scales with the tokens adjacent.
  if (call.b.scaling == Scaling::block) problem.a_scales.order = Order::col_major;
  problem = with_dense_strides(problem);
  problem.epilogue.bias_batch_stride =
      call.batch > 1 && call.epilogue.has_bias ? call.epilogue.bias_batch_stride : 0;

  const auto keep_strides = [&](Matrix& matrix, Operand operand, const BlasMatrix& given) {
    matrix.ld = std::max(matrix.ld, given.ld);
    if (call.batch <= 1) return;
    const std::int64_t least = saturating_fma(extent_of(problem, operand).runs(), matrix.ld);
    matrix.batch_stride = given.batch_stride.value_or(least);
    if (operand == Operand::d && matrix.batch_stride == 0) matrix.batch_stride = least;
  };
  keep_strides(problem.a, Operand::a, call.b);
  if (!call.swizzled_a) keep_strides(problem.b, Operand::b, call.a);
  if (call.epilogue.reads_c) keep_strides(problem.c, Operand::c, call.c);
  keep_strides(problem.d, Operand::d, call.d);
  return problem;
}

std::string_view why_no_blas_call(const Problem& problem) {
  if (problem.grouped()) return "a BLAS call has no groups of rows and no experts";
  if (features_of(problem).covers(Features(Feature::weight_only)))
    return "a BLAS call has no integer or FP8 weights beside wider tokens";
  return "";
}

BlasCall to_blas_call(const Problem& problem) {
  if (const std::string_view why = why_no_blas_call(problem); !why.empty())
    throw Unsupported(std::string(why));
  const auto to_blas = [](const Matrix& matrix, Scaling scaling = Scaling::none) {
    return BlasMatrix{matrix.type, matrix.order != Order::row_major, matrix.ld, matrix.batch_stride, scaling};
  };
  BlasCall call{.m = problem.n,
                .n = problem.m,
                .k = problem.k,
                .batch = problem.batch,
                .a = to_blas(problem.b, problem.b_scales.kind),
                .b = to_blas(problem.a, problem.a_scales.kind),
                .c = to_blas(problem.epilogue.reads_c ? problem.c : problem.d),
                .d = to_blas(problem.d),
                .swizzled_a = problem.b.order == Order::packed,
                .epilogue = problem.epilogue,
                .numerics = problem.numerics};
  if (call.swizzled_a) {
    call.a.ld = call.k;
    if (problem.b.batch_stride != 0) call.a.batch_stride = saturating_fma(call.m, call.k);
  }
  return call;
}

}  // namespace gemmsmith::workload

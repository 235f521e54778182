#include "gemmsmith/problem.hpp"

#include "core/operands.hpp"

namespace gemmsmith {
namespace {

/// Rows of 4-bit elements start on a byte.
std::int64_t dense_ld(const Extent& extent) {
  if (extent.order == Order::packed) return 0;
  return saturating_fma(1, extent.run_length(), bits_of(extent.type) < 8 ? extent.run_length() % 2 : 0);
}

std::int64_t dense_batch_stride(const Extent& extent) {
  if (extent.batch <= 1) return 0;
  return extent.order == Order::packed ? 1 : saturating_fma(extent.runs(), dense_ld(extent));
}

}  // namespace

Problem make_problem(std::int64_t m, std::int64_t n, std::int64_t k, Precision precision,
                     Order weight_order) {
  const Scheme& scheme = scheme_of(precision);
  return with_dense_strides({.m = m,
                             .n = n,
                             .k = k,
                             .a = {.type = scheme.tokens.type},
                             .b = {.type = scheme.weights.type, .order = weight_order},
                             .c = {.type = scheme.result},
                             .d = {.type = scheme.result},
                             .a_scales = {.kind = scheme.tokens.scaling},
                             .b_scales = {.kind = scheme.weights.scaling}});
}

Problem with_dense_strides(Problem problem) {
  for (const OperandInfo& info : kOperands) {
    if (info.matrix != nullptr) {
      // C gets its strides even when it is not read, so that setting `reads_c` is enough to use it.
      const Extent extent = info.extent(problem);
      (problem.*info.matrix).ld = dense_ld(extent);
      (problem.*info.matrix).batch_stride = dense_batch_stride(extent);
    } else if (info.scales != nullptr) {
      const Extent extent = extent_of(problem, info.operand);
      Scales& scales = problem.*info.scales;
      scales.ld = varies_along_k(scales.kind) ? dense_ld(extent) : 0;
      scales.batch_stride = dense_batch_stride(extent);
    }
  }
  problem.epilogue.bias_batch_stride = dense_batch_stride(extent_of(problem, Operand::bias));
  return problem;
}

}  // namespace gemmsmith

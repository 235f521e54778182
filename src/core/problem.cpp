#include "gemmsmith/problem.hpp"

#include "core/operands.hpp"
#include "core/prologue.hpp"
#include "core/refuse.hpp"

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
                             .b_scales = {.kind = scheme.weights.scaling, .type = scheme.weight_scale_type}});
}

Problem make_experts(std::int64_t tokens, const ExpertSizes& sizes, Precision precision,
                     ExpertActivation activation) {
  Problem layer = make_problem(tokens, 0, sizes.hidden, precision);
  layer.batch = sizes.experts;
  layer.grouping = Grouping::routed;
  layer.experts = {
      .top = sizes.top, .activation = activation, .down = layer.b, .down_scales = layer.b_scales};
  layer.n = saturating_fma(layer.experts.gated() ? 2 : 1, sizes.intermediate);
  if (layer.a_scales.kind != Scaling::none) layer = with_quantizing_prologue(layer, layer.d.type);
  return with_dense_strides(layer);
}

Problem up_product(const Problem& layer) {
  if (!layer.routed())
    refuse("the grouping is {}, but a layer of experts has routed", name_of(layer.grouping));
  const Problem source = after_prologue(layer);
  const bool has_halves = layer.experts.gated() && !layer.experts.interleaved;
  Problem product =
      with_dense_strides({.m = layer.m,
                          .n = layer.n,
                          .k = layer.k,
                          .batch = layer.batch,
                          .a = {.type = source.a.type},
                          .c = {.type = layer.d.type},
                          .d = {.type = layer.d.type},
                          .a_scales = {.kind = source.a_scales.kind},
                          .epilogue = {.activation = has_halves ? Activation::swiglu : Activation::none},
                          .numerics = layer.numerics});
  product.b = layer.b;
  product.b_scales = layer.b_scales;
  return product;
}

Problem down_product(const Problem& layer) {
  Problem product = up_product(layer);
  product.n = layer.k;
  product.k = layer.hidden_columns();
  product.epilogue = {};
  if (product.a_scales.kind == Scaling::none) product.a.type = layer.d.type;
  if (product.a_scales.kind == Scaling::tensor && !layer.experts.static_scale)
    product.a_scales.kind = Scaling::rowwise;
  product = with_dense_strides(product);
  product.b = layer.experts.down;
  product.b_scales = layer.experts.down_scales;
  return product;
}

Problem with_dense_strides(Problem problem) {
  for (const OperandInfo& info : kOperands) {
    if (info.matrix != nullptr) {
      // C gets its strides even when it is not read, so that setting `reads_c` is enough to use it.
      if (info.operand != Operand::c && !info.is_used(problem)) continue;
      const Extent extent = info.extent(problem);
      info.matrix(problem).ld = dense_ld(extent);
      info.matrix(problem).batch_stride = dense_batch_stride(extent);
    } else if (info.scales != nullptr) {
      const Extent extent = extent_of(problem, info.operand);
      Scales& scales = info.scales(problem);
      scales.ld = varies_along_k(scales.kind) ? dense_ld(extent) : 0;
      scales.batch_stride = dense_batch_stride(extent);
    }
  }
  problem.epilogue.bias_batch_stride = dense_batch_stride(extent_of(problem, Operand::bias));
  return problem;
}

}  // namespace gemmsmith

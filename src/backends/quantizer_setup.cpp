#include "backends/quantizer_setup.hpp"

#include <algorithm>
#include <utility>

#include "core/operands.hpp"

namespace gemmsmith {
namespace {

/// The matrix as [lines, K], which for weights is its transpose.
stages::InputView by_lines(const Matrix& matrix, bool weights) {
  stages::InputView view = stages::make_input_view(nullptr, matrix);
  if (weights) std::swap(view.row_stride, view.column_stride);
  return view;
}

}  // namespace

Quantizer make_quantizer(const Problem& problem, Input input, const void* values, const Matrix& layout,
                         const Quantized& out) {
  const bool weights = input == Input::b;
  const Matrix& matrix = weights ? problem.b : problem.a;
  const ScaleFormat& format = format_of((weights ? problem.b_scales : problem.a_scales).kind);
  const Extent scales = extent_of(problem, weights ? Operand::b_scales : Operand::a_scales);
  const stages::InputView codes = by_lines(matrix, weights);
  const bool scales_by_rows = scales.order == Order::row_major;
  return with_addresses({.values = by_lines(layout, weights),
                         .lines = weights ? problem.n : problem.m,
                         .k = problem.k,
                         .block_lines = std::max(1, weights ? format.block_channels : format.block_tokens),
                         .block_k = format.block_k != 0 ? format.block_k : problem.k,
                         .blocks_along_k = scales.columns,
                         .kind = format.kind,
                         .type = matrix.type,
                         .line_stride = codes.row_stride,
                         .k_stride = codes.column_stride,
                         .scale_line_stride = scales_by_rows ? scales.ld : 1,
                         .scale_k_stride = scales_by_rows ? 1 : scales.ld,
                         .scale_type = scales.type,
                         .has_zero_points = weights && problem.b_scales.has_zero_points},
                        values, out);
}

Quantizer with_addresses(Quantizer quantizer, const void* values, const Quantized& out) {
  float* const global_scale = format_of(quantizer.kind).has_global_scale ? out.global_scale : nullptr;
  quantizer.values.data = values;
  quantizer.codes = static_cast<std::uint8_t*>(out.data);
  quantizer.scales = out.scales;
  quantizer.zero_points = out.zero_points;
  quantizer.tensor_scale = quantizer.kind == Scaling::tensor ? static_cast<float*>(out.scales) : global_scale;
  quantizer.tensor_scale_is_given = quantizer.tensor_scale != nullptr && out.global_scale_is_given;
  return quantizer;
}

}  // namespace gemmsmith

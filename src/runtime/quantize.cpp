#include "gemmsmith/quantize.hpp"

#include "backends/quantizer.hpp"
#include "core/refuse.hpp"
#include "core/validate.hpp"
#include "runtime/operand_check.hpp"
#include "runtime/platforms.hpp"

namespace gemmsmith {
namespace {

void check_layout(const Matrix& layout, Extent extent) {
  if (!is_f32_or_16bit(layout.type))
    refuse("layout.type is {}, but must be f32, f16 or bf16", name_of(layout.type));
  if (layout.order == Order::packed) refuse("layout.order is packed, but must be row_major or col_major");
  extent.type = layout.type;
  extent.order = layout.order;
  extent.ld = layout.ld;
  validate_strides("layout.", extent);
}

/// The matrix as [lines, K], which for weights is its transpose.
stages::InputView by_lines(const void* data, const Matrix& matrix, bool weights) {
  stages::InputView view = stages::make_input_view(data, matrix);
  if (weights) std::swap(view.row_stride, view.column_stride);
  return view;
}

}  // namespace

void quantize(const Problem& problem, Input input, const void* values, const Matrix& layout,
              const Quantized& out, const Device& device, Stream stream) {
  validate(problem);
  const bool weights = input == Input::b;
  const Matrix& matrix = weights ? problem.b : problem.a;
  const Scaling kind = (weights ? problem.b_scales : problem.a_scales).kind;
  const Extent extent = extent_of(problem, weights ? Operand::b : Operand::a);
  const Extent scales = extent_of(problem, weights ? Operand::b_scales : Operand::a_scales);
  if (kind == Scaling::none)
    refuse("{}_scales.kind is none, so there is nothing to quantise", weights ? 'b' : 'a');
  if (problem.batch != 1) refuse("batch is {}, but quantize takes one matrix at a time", problem.batch);
  if (matrix.order == Order::packed)
    refuse("b.order is packed, but weights are quantised first, then packed");
  check_layout(layout, extent);
  if (extent.elements() != 0) {
    check_pointer("values", values, bytes_of(layout.type, 1));
    check_pointer("out.data", out.data, 1);
  }
  if (scales.elements() != 0) check_pointer("out.scales", out.scales, bytes_of(scales.type, 1));

  const stages::InputView codes = by_lines(out.data, matrix, weights);
  const bool scales_by_rows = scales.order == Order::row_major;
  float* const global_scale = kind == Scaling::nv ? out.global_scale : nullptr;
  platform_of(device).quantize(
      {.values = by_lines(values, layout, weights),
       .lines = weights ? problem.n : problem.m,
       .k = problem.k,
       .block_lines = scale_block_lines(kind, weights),
       .block_k = varies_along_k(kind) ? scale_block_k(kind) : problem.k,
       .blocks_along_k = scales.columns,
       .kind = kind,
       .type = matrix.type,
       .codes = static_cast<std::uint8_t*>(out.data),
       .line_stride = codes.row_stride,
       .k_stride = codes.column_stride,
       .scales = out.scales,
       .scale_line_stride = scales_by_rows ? scales.ld : 1,
       .scale_k_stride = scales_by_rows ? 1 : scales.ld,
       .tensor_scale = kind == Scaling::tensor ? static_cast<float*>(out.scales) : global_scale},
      stream);
}

}  // namespace gemmsmith

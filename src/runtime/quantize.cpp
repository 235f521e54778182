#include "gemmsmith/quantize.hpp"

#include <array>
#include <tuple>
#include <vector>

#include "backends/quantizer_setup.hpp"
#include "core/operands.hpp"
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

/// e4m3 spans only 2^-9 to 448. Quantising once with a global scale shows what each block's scale should be,
/// and so how well it can be stored without one.
void check_block_scales_suffice(Platform& platform, Quantizer trial, std::size_t scale_bytes, Stream stream) {
  // Rounding costs 3% within the range. At this limit, the error of the values has grown from 10% to about
  // 13%.
  constexpr double kWorstMisfit = 0.2;
  if (!platform.await(stream))
    refuse(
        "NVFP4 without a global scale checks the values' range on the host, so it cannot be captured; "
        "pass a global scale");
  const std::shared_ptr<std::byte> scalar = platform.borrow(stream, sizeof(float));
  trial.tensor_scale = reinterpret_cast<float*>(scalar.get());
  platform.quantize(trial, stream);
  std::ignore = platform.await(stream);
  float global = 0;
  std::vector<std::uint8_t> codes(scale_bytes);
  platform.copy(&global, scalar.get(), sizeof global);
  platform.copy(codes.data(), trial.scales, scale_bytes);

  std::array<double, 256> uses{};
  for (std::int64_t line = 0; line < trial.lines; ++line) {
    for (std::int64_t block = 0; block < trial.blocks_along_k; ++block)
      ++uses[codes[line * trial.scale_line_stride + block * trial.scale_k_stride]];
  }
  double squares = 0;
  double squared_errors = 0;
  for (std::uint8_t code = 0; code <= stages::fp8_format(DType::e4m3).largest; ++code) {
    const float wanted = stages::decode_fp8(DType::e4m3, code) * global;
    const double stored = stages::decode_fp8(DType::e4m3, stages::encode_fp8(DType::e4m3, wanted));
    squares += uses[code] * wanted * wanted;
    squared_errors += uses[code] * (stored - wanted) * (stored - wanted);
  }
  if (squared_errors > kWorstMisfit * kWorstMisfit * squares) {
    refuse(
        "the values, whose largest magnitude is {:.3g}, lie outside the range of NVFP4's block scales; "
        "pass a global scale",
        6 * 448 * global);
  }
}

}  // namespace

void quantize(const Problem& problem, Input input, const void* values, const Matrix& layout,
              const Quantized& out, const Device& device, Stream stream) {
  if (problem.routed()) {
    refuse(
        "a layer of experts has many matrices: quantise one at a time, as a batch of 1 of its up_product or "
        "down_product, and with block scales the gate and the up projection apart");
  }
  validate(problem);
  const bool weights = input == Input::b;
  const Matrix& matrix = weights ? problem.b : problem.a;
  const Scaling kind = (weights ? problem.b_scales : problem.a_scales).kind;
  const Extent extent = extent_of(problem, weights ? Operand::b : Operand::a);
  const Extent scales = extent_of(problem, weights ? Operand::b_scales : Operand::a_scales);
  if (kind == Scaling::none)
    refuse("{}_scales.kind is none, so there is nothing to quantise", weights ? 'b' : 'a');
  if (extent.batch != 1) refuse("batch is {}, but quantize takes one matrix at a time", problem.batch);
  if (matrix.order == Order::packed)
    refuse("b.order is packed, but weights are quantised first, then packed");
  if (kind == Scaling::tensor && scales.type != DType::f32)
    refuse("b_scales.type is {}, but quantize writes the scale of a whole tensor as f32",
           name_of(scales.type));
  check_layout(layout, extent);
  if (extent.elements() != 0) {
    check_pointer("values", values, bytes_of(layout.type, 1));
    check_pointer("out.data", out.data, 1);
  }
  if (scales.elements() != 0) check_pointer("out.scales", out.scales, bytes_of(scales.type, 1));
  if (weights && extent_of(problem, Operand::b_zero_points).elements() != 0)
    check_pointer("out.zero_points", out.zero_points, 1);

  const Quantizer quantizer = make_quantizer(problem, input, values, layout, out);
  const ScaleFormat& format = format_of(kind);
  float* const global_scale = format.has_global_scale ? out.global_scale : nullptr;
  Platform& platform = platform_of(device);
  if (global_scale != nullptr) check_pointer("out.global_scale", global_scale, sizeof(float));
  if (format.has_global_scale && global_scale == nullptr && scales.elements() != 0)
    check_block_scales_suffice(platform, quantizer, scales.bytes(), stream);
  platform.quantize(quantizer, stream);
}

}  // namespace gemmsmith

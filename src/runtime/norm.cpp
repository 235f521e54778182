#include "gemmsmith/norm.hpp"

#include "backends/normalizer.hpp"
#include "backends/quantizer_setup.hpp"
#include "core/operands.hpp"
#include "core/refuse.hpp"
#include "core/validate.hpp"
#include "runtime/operand_check.hpp"
#include "runtime/platforms.hpp"

namespace gemmsmith {
namespace {

void check_description(const RmsNorm& norm) {
  if (!is_f32_or_16bit(norm.type)) refuse("type is {}, but must be f32, f16 or bf16", name_of(norm.type));
  if (!is_f32_or_16bit(norm.gain_type))
    refuse("gain_type is {}, but must be f32, f16 or bf16", name_of(norm.gain_type));
  if (norm.rows < 0 || norm.columns < 0)
    refuse("rows is {} and columns is {}, but neither may be negative", norm.rows, norm.columns);
  check_norm_eps("eps", norm.eps);
  validate_strides("x_", {norm.type, Order::row_major, norm.rows, norm.columns, norm.x_ld});
  if (norm.residual != nullptr)
    validate_strides("residual_", {norm.type, Order::row_major, norm.rows, norm.columns, norm.residual_ld});
  if (norm.quantize_to.scaling != Scaling::none) validate_encoding("quantize_to", norm.quantize_to);
}

void check_pointers(const RmsNorm& norm, const Quantized& out) {
  const auto element_bytes = static_cast<std::uintptr_t>(bytes_of(norm.type, 1));
  check_pointer("x", norm.x, element_bytes);
  check_pointer("gain", norm.gain, bytes_of(norm.gain_type, 1));
  check_pointer("out.data", out.data, norm.quantize_to.scaling == Scaling::none ? element_bytes : 1);
  if (out.data == norm.x || out.data == norm.residual || out.data == norm.sum)
    refuse("out.data is x, the residual or the sum, but must overlap none of them");
  if (norm.residual == nullptr) return;
  check_pointer("residual", norm.residual, element_bytes);
  check_pointer("sum", norm.sum, element_bytes);
  if (norm.rows > 1 && ((norm.sum == norm.x && norm.x_ld != norm.columns) ||
                        (norm.sum == norm.residual && norm.residual_ld != norm.columns)))
    refuse("sum is x or the residual, but those rows are not dense");
}

Quantizer checked_quantizer(const RmsNorm& norm, const Quantized& out) {
  const auto [type, scaling] = norm.quantize_to;
  const Problem tokens = with_dense_strides(
      {.m = norm.rows, .k = norm.columns, .a = {.type = type}, .a_scales = {.kind = scaling}});
  if (extent_of(tokens, Operand::a_scales).elements() != 0)
    check_pointer("out.scales", out.scales, bytes_of(scale_type(scaling), 1));
  if (format_of(scaling).has_global_scale) check_pointer("out.global_scale", out.global_scale, sizeof(float));
  return make_quantizer(tokens, Input::a, nullptr, {.type = norm.type, .ld = norm.columns}, out);
}

}  // namespace

void rms_norm(const RmsNorm& norm, const Quantized& out, const Device& device, Stream stream) {
  check_description(norm);
  const bool empty = norm.rows == 0 || norm.columns == 0;
  if (!empty) check_pointers(norm, out);
  Platform& platform = platform_of(device);
  Normalizer normalizer{.values = {norm.x, norm.type, norm.x_ld, 1},
                        .residual = {norm.residual, norm.type, norm.residual_ld, 1},
                        .sum = norm.sum,
                        .gain = {norm.gain, norm.gain_type},
                        .eps = norm.eps,
                        .gain_offset = norm.gain_offset,
                        .out = {out.data, norm.type, norm.rows, norm.columns, norm.columns}};
  if (norm.quantize_to.scaling == Scaling::none) {
    if (!empty) platform.normalize(normalizer, stream);
    return;
  }
  Quantizer quantizer = checked_quantizer(norm, out);
  if (empty) return platform.quantize(quantizer, stream);
  std::shared_ptr<std::byte> between;
  if (!platform.fuses(normalizer, quantizer))
    between = platform.borrow(stream, bytes_of(norm.type, norm.rows * norm.columns));
  quantizer.values.data = normalizer.out.data = between.get();
  platform.normalize_and_quantize(normalizer, quantizer, stream);
}

}  // namespace gemmsmith

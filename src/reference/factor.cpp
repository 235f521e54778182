#include "reference/factor.hpp"

#include <algorithm>
#include <cmath>

namespace gemmsmith::reference {

Factor::Factor(const Problem& problem, const Inputs& inputs, Operand operand)
    : is_a_(operand == Operand::a), widened_(!is_a_ && problem.widens_weights()) {
  const auto take = [&](Array data, Operand of_scales, Array scales) {
    data_ = {layout_of(problem, operand), data};
    scales_ = {layout_of(problem, of_scales), scales};
    kind_ = info_of(of_scales).scales_in(problem).kind;
  };
  if (operand == Operand::a) {
    take(inputs.a, Operand::a_scales, inputs.a_scales);
    global_scale_ = inputs.a_global_scale;
  } else if (operand == Operand::b) {
    take(inputs.b, Operand::b_scales, inputs.b_scales);
    zero_points_ = {layout_of(problem, Operand::b_zero_points), inputs.b_zero_points};
    global_scales_ = {layout_of(problem, Operand::b_global_scale), inputs.b_global_scale};
    if (problem.routed() && problem.experts.gated() && !problem.experts.interleaved) restart_ = problem.n / 2;
  } else {
    take(inputs.down, Operand::down_scales, inputs.down_scales);
    zero_points_ = {layout_of(problem, Operand::down_zero_points), inputs.down_zero_points};
    global_scales_ = {layout_of(problem, Operand::down_global_scale), inputs.down_global_scale};
  }
}

void Factor::read(std::int64_t batch, std::int64_t line, std::span<double> values) const {
  const Layout& layout = data_.layout;
  const std::int64_t first = is_a_ ? layout.index(batch, line, 0) : layout.index(batch, 0, line);
  decode(layout.type, data_.array, first, layout.by_rows == is_a_ ? 1 : layout.ld, values);
  const auto dequantize = [&](std::span<double> block, double scale, std::int64_t column) {
    const double zero_point =
        zero_points_.layout.extent() == 0 ? 8 : std::fmod(zero_points_.at(batch, line, column) + 128, 16);
    for (double& value : block) value = (value + (8 - zero_point)) * scale;
  };
  if (!varies_along_k(kind_)) {
    if (widened_) dequantize(values, line_scale(batch, line), 0);
    return;
  }

  const ScaleFormat& format = format_of(kind_);
  const std::int64_t lines = is_a_ ? format.block_tokens : format.block_channels;
  const std::int64_t scale_row =
      line < restart_ ? line / lines : (restart_ + lines - 1) / lines + (line - restart_) / lines;
  const std::int64_t block = scale_block_k(kind_);
  for (std::int64_t k = 0; k < std::ssize(values); k += block) {
    dequantize(values.subspan(k, std::min(block, std::ssize(values) - k)),
               scales_.at(batch, scale_row, k / block), k / block);
  }
}

double Factor::scale(std::int64_t batch, std::int64_t line) const {
  if (kind_ != Scaling::nv) return widened_ ? 1 : line_scale(batch, line);
  if (global_scales_.array.data == nullptr) return global_scale_;
  return global_scales_.at(0, 0, global_scales_.layout.length > 1 ? batch : 0);
}

double Factor::line_scale(std::int64_t batch, std::int64_t line) const {
  if (kind_ == Scaling::tensor) return scales_.at(batch, 0, 0);
  return kind_ == Scaling::rowwise ? scales_.at(batch, 0, line) : 1;
}

}  // namespace gemmsmith::reference

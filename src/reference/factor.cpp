#include "reference/factor.hpp"

#include <algorithm>

namespace gemmsmith::reference {

Factor::Factor(const Problem& problem, const Inputs& inputs, Operand operand) : is_a_(operand == Operand::a) {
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
    global_scale_ = inputs.b_global_scale;
    if (problem.routed() && problem.experts.gated() && !problem.experts.interleaved) restart_ = problem.n / 2;
  } else {
    take(inputs.down, Operand::down_scales, inputs.down_scales);
  }
}

void Factor::read(std::int64_t batch, std::int64_t line, std::span<double> values) const {
  const Layout& layout = data_.layout;
  const std::int64_t first = is_a_ ? layout.index(batch, line, 0) : layout.index(batch, 0, line);
  decode(layout.type, data_.array, first, layout.by_rows == is_a_ ? 1 : layout.ld, values);
  if (!varies_along_k(kind_)) return;

  const ScaleFormat& format = format_of(kind_);
  const std::int64_t lines = is_a_ ? format.block_tokens : format.block_channels;
  const std::int64_t scale_row =
      line < restart_ ? line / lines : (restart_ + lines - 1) / lines + (line - restart_) / lines;
  const std::int64_t block = scale_block_k(kind_);
  for (std::int64_t k = 0; k < std::ssize(values); k += block) {
    const double scale = scales_.at(batch, scale_row, k / block);
    for (double& value : values.subspan(k, std::min(block, std::ssize(values) - k))) value *= scale;
  }
}

double Factor::scale(std::int64_t batch, std::int64_t line) const {
  switch (kind_) {
    case Scaling::tensor: return scales_.at(batch, 0, 0);
    case Scaling::rowwise: return scales_.at(batch, 0, line);
    case Scaling::nv: return global_scale_;
    case Scaling::none:
    case Scaling::block:
    case Scaling::mx: break;
  }
  return 1;
}

}  // namespace gemmsmith::reference

#include "reference/prologue.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "reference/layout.hpp"

namespace gemmsmith::reference {
namespace {

double in_f32(double value) { return round_to(DType::f32, value); }

/// The types saturate.
double limit_of(DType type) { return round_to(type, HUGE_VAL); }

/// NaN counts as infinity.
Range largest_of(std::span<const Range> values, Range largest = {}) {
  for (const Range& value : values) {
    for (const int end : {0, 1})
      largest[end] = std::isnan(value[end]) ? HUGE_VAL : std::max(largest[end], std::abs(value[end]));
  }
  return largest;
}

double float_scale(double largest, double limit) {
  if (std::isinf(largest)) return NAN;
  return largest == 0 ? 1 : std::max<double>(FLT_MIN, in_f32(largest / limit));
}

double power_of_two_scale(double largest, double limit) {
  if (std::isinf(largest)) return NAN;
  double scale = 0x1p-127;
  while (scale * limit < largest) scale *= 2;
  return scale;
}

}  // namespace

PrologueOracle::PrologueOracle(const Problem& problem, const Inputs& inputs)
    : problem_(problem), inputs_(inputs) {
  const auto& [normalizes, gain_type, quantize_to, static_scale] = problem.prologue;
  if (normalizes && problem.k > 0) {
    gains_.resize(problem.k);
    decode(gain_type, inputs.gain, 0, 1, gains_);
  }
  if (static_scale) tensor_scale_ = {inputs.static_scale, inputs.static_scale};
  if (static_scale || !spans_tensor(quantize_to.scaling)) return;
  Range largest{};
  for (std::int64_t row = 0; row < problem.m; ++row) largest = largest_of(normalized(row), largest);
  const double limit =
      limit_of(quantize_to.type) * (quantize_to.scaling == Scaling::nv ? limit_of(DType::e4m3) : 1);
  tensor_scale_ = {float_scale(largest[0], limit), float_scale(largest[1], limit)};
}

std::vector<Range> PrologueOracle::normalized(std::int64_t row) const {
  const Layout layout = layout_of(problem_, Operand::a);
  std::vector<double> values(problem_.k);
  decode(layout.type, inputs_.a, layout.index(0, row, 0), layout.by_rows ? 1 : layout.ld, values);
  const auto k = static_cast<double>(problem_.k);
  double squares = 0;
  for (const double value : values) squares += value * value;
  const double factor = 1 / std::sqrt(squares / k + inputs_.scalars.norm_eps);
  // No kernel's sum has a chain of more than 24 + K / 256 additions. The root halves their error.
  const double error = (20 + k / 512) * 0x1p-24;
  std::vector<Range> ranges(values.size());
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (problem_.prologue.normalizes) {
      const double exact = values[i] * factor * (gains_[i] + inputs_.scalars.gain_offset);
      ranges[i] = {round_to(layout.type, exact * (1 - error)), round_to(layout.type, exact * (1 + error))};
    } else {
      ranges[i] = {values[i], values[i]};
    }
  }
  return ranges;
}

Range PrologueOracle::block_scale(Range largest) const {
  const double limit = limit_of(problem_.prologue.quantize_to.type);
  const auto at = [&](int end) -> double {
    switch (problem_.prologue.quantize_to.scaling) {
      case Scaling::none:
      case Scaling::tensor: break;
      case Scaling::rowwise:
      case Scaling::group32:
      case Scaling::group64:
      case Scaling::group128:
      case Scaling::block: return float_scale(largest[end], limit);
      case Scaling::mx: return power_of_two_scale(largest[end], limit);
      case Scaling::nv: {
        if (std::isinf(largest[end])) return NAN;
        const double wanted = in_f32(largest[end] / in_f32(limit * tensor_scale_[1 - end]));
        return in_f32(round_to(DType::e4m3, wanted) * tensor_scale_[end]);
      }
    }
    return tensor_scale_[end];
  };
  return {at(0), at(1)};
}

void PrologueOracle::read(std::int64_t row, std::span<double> values, std::span<double> radii) const {
  std::vector<Range> ranges = normalized(row);
  const auto [type, scaling] = problem_.prologue.quantize_to;
  const std::size_t block = varies_along_k(scaling) ? scale_block_k(scaling) : ranges.size();
  for (std::size_t first = 0; first < ranges.size() && scaling != Scaling::none; first += block) {
    const std::span<Range> sharers = std::span(ranges).subspan(first, std::min(block, ranges.size() - first));
    const Range scale = block_scale(largest_of(sharers));
    for (Range& range : sharers) {
      for (const int end : {0, 1})
        range[end] = round_to(type, in_f32(range[end] / scale[1 - end])) * scale[end];
    }
  }
  // A kernel multiplies by a scale's factors in an order of its own.
  const double slack = scaling != Scaling::none ? 0x1p-23 : 0;
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    values[i] = (ranges[i][0] + ranges[i][1]) / 2;
    radii[i] = std::abs(ranges[i][1] - ranges[i][0]) / 2 + slack * std::abs(values[i]);
  }
}

}  // namespace gemmsmith::reference

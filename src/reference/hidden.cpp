#include "reference/hidden.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "core/prologue.hpp"

namespace gemmsmith::reference {
namespace {

struct Interval {
  double low = 0;
  double high = 0;
};

/// The scale that these values would share, which is NaN unless all are finite.
Interval measured_scale(std::span<const Interval> values, DType type) {
  Interval largest;
  for (const auto [low, high] : values) {
    if (!std::isfinite(low) || !std::isfinite(high)) return {NAN, NAN};
    largest = {std::max({largest.low, low, -high}), std::max({largest.high, -low, high})};
  }
  const double limit = round_to(type, HUGE_VAL);
  return {std::max<double>(FLT_MIN, largest.low / limit), std::max<double>(FLT_MIN, largest.high / limit)};
}

void quantize(std::span<Interval> values, DType type, Interval scale) {
  // The scale and the quotient are rounded to FP32, and a kernel may multiply by a reciprocal.
  constexpr double kSlack = 0x1p-22;
  scale = {scale.low * (1 - kSlack), scale.high * (1 + kSlack)};
  const auto outward = [&](double x) { return round_to(type, x / scale.low) * scale.high; };
  const auto inward = [&](double x) { return round_to(type, x / scale.high) * scale.low; };
  for (auto& [low, high] : values) {
    low = low < 0 ? outward(low) : inward(low);
    high = high > 0 ? outward(high) : inward(high);
  }
}

}  // namespace

HiddenRow as_stored(const Problem& layer, const Inputs& inputs, std::span<const Bounded> hidden) {
  std::vector<Interval> intervals;
  for (const auto [value, bound] : hidden)
    intervals.push_back({round_to(layer.d.type, value - bound), round_to(layer.d.type, value + bound)});

  const Problem product = after_prologue(layer);
  const Scaling scaling = product.a_scales.kind;
  const std::size_t block = varies_along_k(scaling) ? scale_block_k(scaling) : intervals.size();
  for (std::size_t first = 0; first < intervals.size() && scaling != Scaling::none; first += block) {
    const auto sharers = std::span(intervals).subspan(first, std::min(block, intervals.size() - first));
    quantize(sharers, product.a.type,
             layer.experts.static_scale ? Interval{inputs.hidden_scale, inputs.hidden_scale}
                                        : measured_scale(sharers, product.a.type));
  }

  HiddenRow row;
  for (const auto [low, high] : intervals) {
    row.values.push_back((low + high) / 2);
    row.radii.push_back((high - low) / 2);
  }
  return row;
}

}  // namespace gemmsmith::reference

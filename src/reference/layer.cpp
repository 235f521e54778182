#include "reference/layer.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "reference/groups.hpp"
#include "reference/hidden.hpp"
#include "reference/product.hpp"

namespace gemmsmith::reference {
namespace {

/// A sum of terms with independent signs passes this many times its norm less than once in 10^9.
constexpr double kDeviations = 6.6;

/// What the hidden values' radii can do to a sum. All of them at their worst would hide a wrong expert. But
/// their errors know nothing of the weights that they meet, so they add up as far as those weights' signs
/// agree, and otherwise grow like a random walk.
struct Doubt {
  double worst = 0;
  double drift = 0;
  double squares = 0;

  static Doubt of(std::span<const double> radii, std::span<const double> weights) {
    double worst = 0;
    double drift = 0;
    double squares = 0;
#pragma omp simd reduction(+ : worst, drift, squares)
    for (std::size_t i = 0; i < radii.size(); ++i) {
      const double term = radii[i] * weights[i];
      worst += std::abs(term);
      drift += term;
      squares += term * term;
    }
    return {worst, drift, squares};
  }

  /// `twins` slots of the token meet the same weights, so their errors may agree.
  void add(const Doubt& part, double factor, double twins) {
    worst += factor * part.worst;
    drift += factor * part.drift;
    squares += twins * factor * factor * part.squares;
  }

  [[nodiscard]] double bound() const {
    return std::min(worst, std::abs(drift) + kDeviations * std::sqrt(squares));
  }
};

/// One element of D, as its slots are added.
struct Total {
  Bounded sum;
  double magnitudes = 0;
  Doubt doubt;
};

struct Slot {
  std::size_t place = 0;  ///< Its token's place in the grid.
  std::int64_t token = 0;
  double weight = 0;
  double twins = 1;
};

/// The most by which rounding to a type of D moves a number of this size.
double rounding_error(DType type, double magnitude) {
  if (type == DType::f16) return std::max(0x1p-11 * magnitude, 0x1p-25);
  return (type == DType::bf16 ? 0x1p-8 : 0x1p-24) * magnitude;
}

Problem without_bias(Problem layer) {
  layer.epilogue.has_bias = false;
  return layer;
}

class LayerOracle {
 public:
  LayerOracle(const Problem& layer, const Inputs& inputs, DeviceKind device)
      : layer_(layer),
        inputs_(inputs),
        bare_(without_bias(layer)),
        up_(bare_, inputs, device),
        down_(layer, inputs, Operand::down),
        bias_{layout_of(layer, Operand::bias), inputs.bias},
        down_bias_{layout_of(layer, Operand::down_bias), inputs.down_bias},
        accumulation_(accumulation_of(down_product(layer), device)),
        steps_(layer, inputs.scalars, device) {}

  /// Adds these slots of one expert to `totals`, a matrix of the grid's tokens and columns.
  void add(std::int32_t expert, std::span<const Slot> slots, std::span<const std::int64_t> columns,
           std::span<Total> totals) const {
    const std::vector<HiddenRow> hidden = hidden_of(expert, slots);
    const std::int64_t width = layer_.hidden_columns();
#pragma omp parallel num_threads(threads_for((std::ssize(slots) + 2) * std::ssize(columns) * (width + 128)))
    {
      Weights weights{std::vector<double>(width)};
#pragma omp for
      for (std::size_t j = 0; j < columns.size(); ++j) {
        down_.read(expert, columns[j], weights.values);
        weights.find_roundings(accumulation_);
        const double scale = down_.scale(expert, columns[j]);
        const double bias = layer_.experts.has_down_bias ? down_bias_.at(expert, 0, columns[j]) : 0;
        for (std::size_t i = 0; i < slots.size(); ++i) {
          const Bounded result = steps_.affine(scale, dot(hidden[i].values, weights, accumulation_), 0, bias);
          add_slot(slots[i], result, Doubt::of(hidden[i].radii, weights.values), scale,
                   totals[slots[i].place * columns.size() + j]);
        }
      }
    }
  }

 private:
  [[nodiscard]] std::vector<HiddenRow> hidden_of(std::int32_t expert, std::span<const Slot> slots) const {
    const Experts& experts = layer_.experts;
    std::vector<std::int64_t> tokens;
    for (const Slot& slot : slots) tokens.push_back(slot.token);
    std::vector<std::int64_t> columns(layer_.n);
    std::iota(columns.begin(), columns.end(), 0);
    const std::vector<Bounded> sums = up_.evaluate(expert, tokens, columns);

    const std::int64_t width = layer_.hidden_columns();
    std::vector<HiddenRow> rows(slots.size());
#pragma omp parallel for num_threads(threads_for(std::ssize(sums) * 128))
    for (std::size_t i = 0; i < slots.size(); ++i) {
      const auto input = [&](std::int64_t column) {
        return steps_.affine(experts.weight_on_input ? slots[i].weight : 1, sums[i * layer_.n + column], 0,
                             layer_.epilogue.has_bias ? bias_.at(expert, 0, column) : 0);
      };
      std::vector<Bounded> hidden(width);
      for (std::int64_t j = 0; j < width; ++j) {
        const Bounded up = experts.gated() ? input(experts.interleaved ? 2 * j + 1 : width + j) : Bounded{};
        hidden[j] = steps_.activate(experts.activation, input(experts.interleaved ? 2 * j : j), up);
      }
      rows[i] = as_stored(layer_, inputs_, hidden);
    }
    return rows;
  }

  /// `scale` has been applied to `result`, but not to `doubt`.
  void add_slot(const Slot& slot, Bounded result, const Doubt& doubt, double scale, Total& total) const {
    const double weight = layer_.experts.weight_on_input ? 1 : slot.weight;
    const double size = std::abs(weight);
    const double largest = std::abs(result.value) + result.bound + std::abs(scale) * doubt.bound();
    total.sum.value += weight * result.value;
    total.sum.bound += size * (result.bound + rounding_error(layer_.d.type, largest));
    total.magnitudes += size * largest;
    total.doubt.add(doubt, size * std::abs(scale), slot.twins);
  }

  const Problem& layer_;
  const Inputs& inputs_;
  Problem bare_;  ///< The router's weight may come between the first product and its bias.
  ProductOracle up_;
  Factor down_;
  Elements bias_;
  Elements down_bias_;
  Accumulation accumulation_;
  Steps steps_;
};

std::map<std::int32_t, std::vector<Slot>> slots_by_expert(const Problem& layer, const Inputs& inputs,
                                                          std::span<const std::int64_t> tokens) {
  const std::int64_t top = layer.experts.top;
  const std::vector<std::int32_t> experts = groups_of(layer, inputs);
  const Elements weights{layout_of(layer, Operand::router_weights), inputs.router_weights};
  const bool shared = layer.experts.down.batch_stride == 0;
  std::map<std::int32_t, std::vector<Slot>> slots;
  for (std::size_t place = 0; place < tokens.size(); ++place) {
    const auto chosen = std::span(experts).subspan(tokens[place] * top, top);
    for (std::int64_t slot = 0; slot < top; ++slot) {
      if (chosen[slot] == kNoGroup) continue;
      const auto twins = static_cast<double>(shared ? top : std::ranges::count(chosen, chosen[slot]));
      slots[chosen[slot]].push_back({place, tokens[place], weights.at(0, tokens[place], slot), twins});
    }
  }
  return slots;
}

}  // namespace

std::vector<Bounded> evaluate_layer(const Problem& layer, const Inputs& inputs, DeviceKind device,
                                    const Grid& grid) {
  const LayerOracle oracle(layer, inputs, device);
  std::vector<Total> totals(grid.rows.size() * grid.columns.size());
  for (const auto& [expert, slots] : slots_by_expert(layer, inputs, grid.rows))
    oracle.add(expert, slots, grid.columns, totals);

  // Each slot takes a multiplication and an addition in FP32.
  const double combining = static_cast<double>(layer.experts.top + 1) * 0x1p-24;
  std::vector<Bounded> results;
  results.reserve(totals.size());
  for (const auto& [sum, magnitudes, doubt] : totals)
    results.push_back(bounded(sum.value, sum.bound + doubt.bound() + combining * magnitudes));
  return results;
}

}  // namespace gemmsmith::reference

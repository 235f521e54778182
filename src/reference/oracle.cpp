#include "reference/oracle.hpp"

#include <omp.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>

#include "core/prologue.hpp"
#include "reference/layout.hpp"
#include "reference/prologue.hpp"

namespace gemmsmith::reference {
namespace {

/// Rows of A are decoded this many elements at a time.
constexpr std::int64_t kPanelElements = 1 << 20;

struct Elements {
  Layout layout;
  Array array;

  [[nodiscard]] double at(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    const std::int64_t index = layout.index(batch, row, column) % array.period;
    return decode(layout.type, load_code(layout.type, array.data, index));
  }
};

/// A or B with its scales, seen as lines along K.
class Factor {
 public:
  Factor(const Problem& problem, const Inputs& inputs, bool is_a)
      : data_{layout_of(problem, is_a ? Operand::a : Operand::b), is_a ? inputs.a : inputs.b},
        scales_{layout_of(problem, is_a ? Operand::a_scales : Operand::b_scales),
                is_a ? inputs.a_scales : inputs.b_scales},
        kind_(is_a ? problem.a_scales.kind : problem.b_scales.kind),
        global_scale_(is_a ? inputs.a_global_scale : inputs.b_global_scale),
        is_a_(is_a) {}

  /// One line, times the scales that vary along it.
  void read(std::int64_t batch, std::int64_t line, std::span<double> values) const {
    const Layout& layout = data_.layout;
    const std::int64_t first = is_a_ ? layout.index(batch, line, 0) : layout.index(batch, 0, line);
    decode(layout.type, data_.array, first, layout.by_rows == is_a_ ? 1 : layout.ld, values);
    if (!varies_along_k(kind_)) return;

    const ScaleFormat& format = format_of(kind_);
    const std::int64_t scale_row = line / (is_a_ ? format.block_tokens : format.block_channels);
    const std::int64_t block = scale_block_k(kind_);
    for (std::int64_t k = 0; k < std::ssize(values); k += block) {
      const double scale = scales_.at(batch, scale_row, k / block);
      for (double& value : values.subspan(k, std::min(block, std::ssize(values) - k))) value *= scale;
    }
  }

  /// The part of a line's scaling that is constant along K.
  [[nodiscard]] double scale(std::int64_t batch, std::int64_t line) const {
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

 private:
  Elements data_;
  Elements scales_;
  Scaling kind_;
  double global_scale_;
  bool is_a_;
};

class Oracle {
 public:
  Oracle(const Problem& problem, const Inputs& inputs, DeviceKind device)
      : problem_(problem),
        inputs_(inputs),
        a_(problem, inputs, true),
        b_(problem, inputs, false),
        c_{layout_of(problem, Operand::c), inputs.c},
        bias_{layout_of(problem, Operand::bias), inputs.bias},
        accumulation_(accumulation_of(after_prologue(problem), device)),
        unit_(problem.d.type == DType::f64 || problem.d.type == DType::i32 ? 0x1p-52 : 0x1p-24),
        tanh_error_(device == DeviceKind::cpu ? 0 : 0x1p-11) {
    if (!problem.prologue.empty()) prologue_.emplace(problem, inputs);
  }

  /// Fills `results`, a matrix of these rows and columns.
  void evaluate(std::int64_t batch, std::span<const std::int64_t> rows, std::span<const std::int64_t> columns,
                Bounded* results) const {
    const std::size_t k = problem_.k;
    std::vector<double> panel(rows.size() * k);
    std::vector<double> radii(prologue_ ? panel.size() : 0);
    const auto row_of = [&](std::size_t i) {
      return Row{std::span(panel).subspan(i * k, k),
                 prologue_ ? std::span(radii).subspan(i * k, k) : std::span<double>()};
    };
#pragma omp parallel num_threads( \
        threads_for((std::ssize(rows) + 2) * std::ssize(columns) * (problem_.k + 128)))
    {
#pragma omp for
      for (std::size_t i = 0; i < rows.size(); ++i) {
        const Row row = row_of(i);
        prologue_ ? prologue_->read(rows[i], row.values, row.radii) : a_.read(batch, rows[i], row.values);
      }

      std::vector<double> weights(k);
      std::vector<double> up_weights(problem_.gated() ? k : 0);
#pragma omp for
      for (std::size_t j = 0; j < columns.size(); ++j) {
        const std::int64_t up_column = columns[j] + problem_.n / 2;
        b_.read(batch, columns[j], weights);
        if (problem_.gated()) b_.read(batch, up_column, up_weights);
        for (std::size_t i = 0; i < rows.size(); ++i) {
          Bounded result = activate(linear(row_of(i), weights, batch, rows[i], columns[j]));
          if (problem_.gated())
            result = times(result, linear(row_of(i), up_weights, batch, rows[i], up_column));
          if (problem_.adds_c_last()) result = plus(result, addend(batch, rows[i], columns[j]));
          if (problem_.epilogue.scales_d) result = times(result, {inputs_.d_scale, 0});
          results[i * columns.size() + j] = result;
        }
      }
    }
  }

 private:
  struct Row {
    std::span<double> values;
    std::span<double> radii;  ///< They are empty where the values are exact.
  };

  /// Infinities and NaN must match exactly.
  static Bounded bounded(double value, double bound) { return {value, std::isfinite(value) ? bound : 0}; }

  [[nodiscard]] Bounded times(Bounded x, Bounded y) const {
    const double value = x.value * y.value;
    return bounded(value, x.bound * std::abs(y.value) + y.bound * std::abs(x.value) + x.bound * y.bound +
                              2 * unit_ * std::abs(value));
  }

  [[nodiscard]] Bounded plus(Bounded x, double y) const {
    return bounded(x.value + y, x.bound + 4 * unit_ * (std::abs(x.value) + std::abs(y)));
  }

  [[nodiscard]] double addend(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    const double beta = inputs_.scalars.beta;
    return problem_.epilogue.reads_c && beta != 0 ? beta * c_.at(batch, row, column) : 0;
  }

  [[nodiscard]] Bounded linear(const Row& a, std::span<const double> b, std::int64_t batch, std::int64_t row,
                               std::int64_t column) const {
    const Scalars& scalars = inputs_.scalars;
    Bounded sum = dot(a.values, b, accumulation_);
    for (std::size_t i = 0; i < a.radii.size(); ++i) sum.bound += a.radii[i] * std::abs(b[i]);
    const double factor = scalars.alpha * a_.scale(batch, row) * b_.scale(batch, column);
    const double bias = problem_.epilogue.has_bias ? bias_.at(batch, 0, column) : 0;
    const double c = problem_.adds_c_last() ? 0 : addend(batch, row, column);
    const double product = factor * sum.value;
    return bounded(product + c + bias, std::abs(factor) * sum.bound +
                                           8 * unit_ * (std::abs(product) + std::abs(c) + std::abs(bias)));
  }

  /// The input's error grows by the function's steepest slope, and a fast exponential adds its own.
  [[nodiscard]] Bounded activate(Bounded input) const {
    const double x = input.value;
    const double exp_error = 16 * unit_;
    switch (problem_.epilogue.activation) {
      case Activation::none: return input;
      case Activation::relu: return {x < 0 ? 0 : x, input.bound};
      case Activation::clamp: {
        const Scalars& scalars = inputs_.scalars;
        if (std::isnan(x)) return input;
        return {std::max<double>(std::min<double>(x, scalars.clamp_max), scalars.clamp_min), input.bound};
      }
      case Activation::sigmoid: return bounded(1 / (1 + std::exp(-x)), input.bound / 4 + exp_error);
      case Activation::gelu: {
        const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
        return bounded(x / 2 * (1 + std::tanh(inner)),
                       1.13 * input.bound + (exp_error + tanh_error_) * std::abs(x));
      }
      case Activation::swish:
      case Activation::swiglu: break;
    }
    return bounded(x / (1 + std::exp(-x)), 1.1 * input.bound + exp_error * std::abs(x));
  }

  const Problem& problem_;
  const Inputs& inputs_;
  std::optional<PrologueOracle> prologue_;
  Factor a_;
  Factor b_;
  Elements c_;
  Elements bias_;
  Accumulation accumulation_;
  double unit_;        ///< The relative error of one operation of the epilogue.
  double tanh_error_;  ///< Of a GPU's tanh instruction, which the vendor's gelu uses.
};

}  // namespace

std::vector<Bounded> evaluate(const Problem& problem, const Inputs& inputs, DeviceKind device,
                              const Grid& grid) {
  const Problem plain = with_plain_weights(problem);
  const Oracle oracle(plain, inputs, device);
  const std::size_t panel_rows = 1 + kPanelElements / (problem.k + 1);
  std::vector<Bounded> results(grid.batches.size() * grid.rows.size() * grid.columns.size());
  Bounded* next = results.data();
  for (const std::int64_t batch : grid.batches) {
    for (std::size_t first = 0; first < grid.rows.size(); first += panel_rows) {
      const auto rows = std::span(grid.rows).subspan(first, std::min(panel_rows, grid.rows.size() - first));
      oracle.evaluate(batch, rows, grid.columns, next);
      next += rows.size() * grid.columns.size();
    }
  }
  return results;
}

int threads_for(std::int64_t work) {
  return static_cast<int>(work < (1 << 20) ? 1 : std::min(omp_get_max_threads(), 16));
}

}  // namespace gemmsmith::reference

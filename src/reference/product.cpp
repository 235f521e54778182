#include "reference/product.hpp"

#include <algorithm>
#include <cmath>

#include "core/prologue.hpp"

namespace gemmsmith::reference {
namespace {

/// Rows of A are decoded this many elements at a time.
constexpr std::int64_t kPanelElements = 1 << 20;

}  // namespace

ProductOracle::ProductOracle(const Problem& problem, const Inputs& inputs, DeviceKind device)
    : problem_(problem),
      inputs_(inputs),
      a_(problem, inputs, Operand::a),
      b_(problem, inputs, Operand::b),
      c_{layout_of(problem, Operand::c), inputs.c},
      bias_{layout_of(problem, Operand::bias), inputs.bias},
      accumulation_(accumulation_of(after_prologue(problem), device)),
      steps_(problem, inputs.scalars, device) {
  if (!problem.prologue.empty()) prologue_.emplace(problem, inputs);
}

std::vector<Bounded> ProductOracle::evaluate(std::int64_t batch, std::span<const std::int64_t> rows,
                                             std::span<const std::int64_t> columns) const {
  const std::size_t panel_rows = 1 + kPanelElements / (problem_.k + 1);
  std::vector<Bounded> results(rows.size() * columns.size());
  for (std::size_t first = 0; first < rows.size(); first += panel_rows) {
    evaluate_panel(batch, rows.subspan(first, std::min(panel_rows, rows.size() - first)), columns,
                   results.data() + first * columns.size());
  }
  return results;
}

void ProductOracle::evaluate_panel(std::int64_t batch, std::span<const std::int64_t> rows,
                                   std::span<const std::int64_t> columns, Bounded* results) const {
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

    Weights weights{std::vector<double>(k)};
    Weights up_weights{std::vector<double>(problem_.gated() ? k : 0)};
#pragma omp for
    for (std::size_t j = 0; j < columns.size(); ++j) {
      const std::int64_t up_column = columns[j] + problem_.n / 2;
      b_.read(batch, columns[j], weights.values);
      if (problem_.gated()) b_.read(batch, up_column, up_weights.values);
      weights.find_roundings(accumulation_);
      up_weights.find_roundings(accumulation_);
      for (std::size_t i = 0; i < rows.size(); ++i) {
        Bounded result = steps_.activate(problem_.epilogue.activation,
                                         linear(row_of(i), weights, batch, rows[i], columns[j]));
        if (problem_.gated())
          result = steps_.times(result, linear(row_of(i), up_weights, batch, rows[i], up_column));
        if (problem_.adds_c_last()) result = steps_.plus(result, addend(batch, rows[i], columns[j]));
        if (problem_.epilogue.scales_d) result = steps_.times(result, {inputs_.d_scale, 0});
        results[i * columns.size() + j] = result;
      }
    }
  }
}

double ProductOracle::addend(std::int64_t batch, std::int64_t row, std::int64_t column) const {
  const double beta = inputs_.scalars.beta;
  return problem_.epilogue.reads_c && beta != 0 ? beta * c_.at(batch, row, column) : 0;
}

Bounded ProductOracle::linear(const Row& a, const Weights& b, std::int64_t batch, std::int64_t row,
                              std::int64_t column) const {
  const Bounded sum = dot(a.values, b, accumulation_);
  double bound = sum.bound;
#pragma omp simd reduction(+ : bound)
  for (std::size_t i = 0; i < a.radii.size(); ++i) bound += a.radii[i] * std::abs(b.values[i]);
  return steps_.affine(inputs_.scalars.alpha * a_.scale(batch, row) * b_.scale(batch, column),
                       {sum.value, bound}, problem_.adds_c_last() ? 0 : addend(batch, row, column),
                       problem_.epilogue.has_bias ? bias_.at(batch, 0, column) : 0);
}

}  // namespace gemmsmith::reference

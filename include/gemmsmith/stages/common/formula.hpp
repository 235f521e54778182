// The arithmetic between a finished sum and D, shared by every back end.
#pragma once

#include <cmath>
#include <cstdint>

#include "gemmsmith/operands.hpp"
#include "gemmsmith/problem.hpp"
#include "gemmsmith/stages/common/views.hpp"

namespace gemmsmith::stages {

template <typename Real>
GEMMSMITH_HD Real sigmoid(Real x) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(Real) == sizeof(float)) {
    float result;
    asm("{ex2.approx.ftz.f32 %0, %1; add.f32 %0, %0, 0f3F800000; rcp.approx.ftz.f32 %0, %0;}"
        : "=f"(result)
        : "f"(x * -1.44269504F));
    return result;
  }
#endif
  return 1 / (1 + std::exp(-x));
}

template <typename Real>
GEMMSMITH_HD Real swish(Real x) {
  return x * sigmoid(x);
}

/// The tanh form, through (1 + tanh(u)) / 2 = sigmoid(2u), which does not cancel for negative x.
template <typename Real>
GEMMSMITH_HD Real gelu(Real x) {
  return x * sigmoid(static_cast<Real>(1.5957691216057308) * x *
                     std::fma(static_cast<Real>(0.044715) * x, x, Real{1}));
}

/// Written with comparisons so that NaN passes through.
template <typename Real>
GEMMSMITH_HD Real clamp(Real x, Real low, Real high) {
  const Real capped = x > high ? high : x;
  return capped < low ? low : capped;
}

/// `Real` is float, or double where D is f64 or i32. The order of operations is fixed, so that every path
/// through a kernel gives the same bits: fma(sum * row_factor, column_factor, bias), then beta * C.
template <typename Real = float>
struct Formula {
  OutputView d;
  InputView c;  ///< Null when beta is 0.
  ScaleView a_scale;
  ScaleView b_scale;
  BiasView bias;
  const float* d_scale = nullptr;
  Real alpha = 1;
  Real beta = 0;
  float clamp_min = 0;
  float clamp_max = 0;
  Activation activation = Activation::none;
  bool c_is_last = false;  ///< C is added after the activation.

  [[nodiscard]] GEMMSMITH_HD bool gated() const { return activation == Activation::swiglu; }

  [[nodiscard]] GEMMSMITH_HD Real row_factor(std::int64_t batch, std::int64_t row) const {
    return alpha * a_scale.at(batch, row);
  }

  /// The value that the activation receives. `column` counts B's columns.
  [[nodiscard]] GEMMSMITH_HD Real linear(Real sum, std::int64_t batch, std::int64_t row,
                                         std::int64_t column) const {
    const Real value =
        std::fma(sum * row_factor(batch, row), Real{b_scale.at(batch, column)}, bias.at<Real>(batch, column));
    return c_is_last ? value : plus_c(value, batch, row, column);
  }

  [[nodiscard]] GEMMSMITH_HD Real plus_c(Real value, std::int64_t batch, std::int64_t row,
                                         std::int64_t column) const {
    return c.data != nullptr ? std::fma(beta, c.at<Real>(batch, row, column), value) : value;
  }

  /// Calls `use` with the activation as a function, so that a loop over many values branches only once. For
  /// `swiglu` it is the gate's function.
  template <typename Use>
  GEMMSMITH_HD auto with_activation(Use use) const {
    switch (activation) {
      case Activation::none: return use([](Real x) { return x; });
      case Activation::relu: return use([](Real x) { return x < 0 ? 0 : x; });
      case Activation::gelu: return use([](Real x) { return gelu(x); });
      case Activation::sigmoid: return use([](Real x) { return sigmoid(x); });
      case Activation::clamp: return use([this](Real x) { return clamp<Real>(x, clamp_min, clamp_max); });
      case Activation::swish:
      case Activation::swiglu: break;
    }
    return use([](Real x) { return swish(x); });
  }

  [[nodiscard]] GEMMSMITH_HD Real activate(Real x) const {
    return with_activation([x](auto function) { return function(x); });
  }

  /// Finishes one element of D. `up_sum` is the sum at `column + d.columns`, and is read only when gated.
  GEMMSMITH_HD void store(std::int64_t batch, std::int64_t row, std::int64_t column, Real sum,
                          Real up_sum = 0) const {
    Real value = activate(linear(sum, batch, row, column));
    if (gated()) value *= linear(up_sum, batch, row, column + d.columns);
    if (c_is_last) value = plus_c(value, batch, row, column);
    d.store(batch, row, column, d_scale != nullptr ? value * *d_scale : value);
  }
};

template <typename Real = float>
Formula<Real> make_formula(const Problem& problem, const Operands& operands, const Scalars& scalars) {
  const Epilogue& epilogue = problem.epilogue;
  return {
      .d = {operands.d, problem.d.type, problem.m, problem.output_columns(), problem.d.ld,
            problem.d.batch_stride},
      .c = make_input_view(epilogue.reads_c && scalars.beta != 0 ? operands.c : nullptr, problem.c),
      .a_scale = make_scale_view(operands.a_scales, operands.a_global_scale, problem.a_scales),
      .b_scale =
          make_scale_view(operands.b_scales, operands.b_global_scale, problem.b_scales, problem.grouped()),
      .bias = {epilogue.has_bias ? operands.bias : nullptr, epilogue.bias_type, epilogue.bias_batch_stride},
      .d_scale = epilogue.scales_d ? operands.d_scale : nullptr,
      .alpha = static_cast<Real>(scalars.alpha),
      .beta = static_cast<Real>(scalars.beta),
      .clamp_min = scalars.clamp_min,
      .clamp_max = scalars.clamp_max,
      .activation = epilogue.activation,
      .c_is_last = problem.adds_c_last(),
  };
}

}  // namespace gemmsmith::stages

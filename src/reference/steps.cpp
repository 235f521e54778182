#include "reference/steps.hpp"

#include <algorithm>
#include <numbers>

namespace gemmsmith::reference {
namespace {

Bounded clamped(Bounded x, double least, double most) {
  return std::isnan(x.value) ? x : Bounded{std::max(std::min(x.value, most), least), x.bound};
}

}  // namespace

Steps::Steps(const Problem& problem, const Scalars& scalars, DeviceKind device)
    : scalars_(scalars),
      unit_(problem.d.type == DType::f64 || problem.d.type == DType::i32 ? 0x1p-52 : 0x1p-24),
      exp_error_(16 * unit_),
      tanh_error_(device == DeviceKind::cpu ? 0 : 0x1p-11) {}

Bounded Steps::times(Bounded x, Bounded y) const {
  const double value = x.value * y.value;
  return bounded(value, x.bound * std::abs(y.value) + y.bound * std::abs(x.value) + x.bound * y.bound +
                            2 * unit_ * std::abs(value));
}

Bounded Steps::plus(Bounded x, double y) const {
  return bounded(x.value + y, x.bound + 4 * unit_ * (std::abs(x.value) + std::abs(y)));
}

Bounded Steps::affine(double factor, Bounded sum, double c, double bias) const {
  const double product = factor * sum.value;
  return bounded(product + c + bias, std::abs(factor) * sum.bound +
                                         8 * unit_ * (std::abs(product) + std::abs(c) + std::abs(bias)));
}

// The input's error grows by the function's steepest slope, which `slope` does not change.
Bounded Steps::swish(Bounded x, double slope) const {
  return bounded(x.value / (1 + std::exp(-slope * x.value)), 1.1 * x.bound + exp_error_ * std::abs(x.value));
}

Bounded Steps::gelu_erf(Bounded x) const {
  return bounded(x.value / 2 * (1 + std::erf(x.value / std::numbers::sqrt2)),
                 1.13 * x.bound + exp_error_ * std::abs(x.value));
}

Bounded Steps::activate(Activation activation, Bounded x) const {
  switch (activation) {
    case Activation::none: return x;
    case Activation::relu: return clamped(x, 0, HUGE_VAL);
    case Activation::clamp: return clamped(x, scalars_.clamp_min, scalars_.clamp_max);
    case Activation::sigmoid: return bounded(1 / (1 + std::exp(-x.value)), x.bound / 4 + exp_error_);
    case Activation::gelu: {
      const double inner =
          std::sqrt(2 / std::numbers::pi) * (x.value + 0.044715 * x.value * x.value * x.value);
      return bounded(x.value / 2 * (1 + std::tanh(inner)),
                     1.13 * x.bound + (exp_error_ + tanh_error_) * std::abs(x.value));
    }
    case Activation::swish:
    case Activation::swiglu: break;
  }
  return swish(x, 1);
}

Bounded Steps::activate(ExpertActivation activation, Bounded x, Bounded up) const {
  switch (activation) {
    case ExpertActivation::swiglu: {
      const double limit = scalars_.gate_limit;
      return times(swish(clamped(x, -HUGE_VAL, limit), scalars_.gate_slope),
                   plus(clamped(up, -limit, limit), scalars_.up_offset));
    }
    case ExpertActivation::geglu: return times(activate(Activation::gelu, x), up);
    case ExpertActivation::geglu_erf: return times(gelu_erf(x), up);
    case ExpertActivation::swish: return swish(x, 1);
    case ExpertActivation::gelu: return activate(Activation::gelu, x);
    case ExpertActivation::gelu_erf: return gelu_erf(x);
    case ExpertActivation::relu:
    case ExpertActivation::relu2: break;
  }
  const Bounded positive = activate(Activation::relu, x);
  return activation == ExpertActivation::relu ? positive : times(positive, positive);
}

}  // namespace gemmsmith::reference

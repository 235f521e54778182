// The steps that follow a sum, each with the error that it passes on and the error that it may add.
#pragma once

#include <cmath>

#include "gemmsmith/operands.hpp"
#include "reference/sum.hpp"

namespace gemmsmith::reference {

/// Infinities and NaN must match exactly.
inline Bounded bounded(double value, double bound) { return {value, std::isfinite(value) ? bound : 0}; }

class Steps {
 public:
  Steps(const Problem& problem, const Scalars& scalars, DeviceKind device);

  [[nodiscard]] Bounded times(Bounded x, Bounded y) const;
  [[nodiscard]] Bounded plus(Bounded x, double y) const;
  /// factor * sum + c + bias.
  [[nodiscard]] Bounded affine(double factor, Bounded sum, double c, double bias) const;
  /// Of SwiGLU, this is the gate's part.
  [[nodiscard]] Bounded activate(Activation activation, Bounded x) const;
  /// Without a gate, `up` is ignored.
  [[nodiscard]] Bounded activate(ExpertActivation activation, Bounded x, Bounded up) const;

 private:
  [[nodiscard]] Bounded swish(Bounded x, double slope) const;
  [[nodiscard]] Bounded gelu_erf(Bounded x) const;

  Scalars scalars_;
  double unit_;        ///< The relative error of one operation.
  double exp_error_;   ///< A fast exponential adds this.
  double tanh_error_;  ///< Of a GPU's tanh instruction, which the vendor's gelu uses.
};

}  // namespace gemmsmith::reference

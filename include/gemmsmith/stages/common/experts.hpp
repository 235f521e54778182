// What every back end's layer of experts shares: where a slot goes, and the activation.
#pragma once

#include <cmath>
#include <cstdint>

#include "gemmsmith/stages/common/formula.hpp"

namespace gemmsmith::stages {

/// The router's choices. Slot `token * top + i` is a token's i-th.
struct Routing {
  const void* ids = nullptr;
  const void* weights = nullptr;
  const std::int32_t* map = nullptr;
  std::int64_t mapped_ids = 0;
  std::int32_t experts = 0;
  DType weight_type = DType::f32;
  bool wide_ids = false;

  [[nodiscard]] GEMMSMITH_HD std::int64_t id_of(std::int64_t slot) const {
    return wide_ids ? static_cast<const std::int64_t*>(ids)[slot]
                    : static_cast<const std::int32_t*>(ids)[slot];
  }

  /// These two return -1 for a slot that adds nothing.
  [[nodiscard]] GEMMSMITH_HD std::int32_t expert_of(std::int64_t slot) const {
    return expert_with(id_of(slot));
  }
  [[nodiscard]] GEMMSMITH_HD std::int32_t expert_with(std::int64_t id) const {
    if (mapped_ids != 0) id = id >= 0 && id < mapped_ids ? map[id] : -1;
    return id >= 0 && id < experts ? static_cast<std::int32_t>(id) : -1;
  }

  [[nodiscard]] GEMMSMITH_HD float weight_of(std::int64_t slot) const {
    return load_float(weights, weight_type, slot);
  }
};

inline Routing make_routing(const Problem& layer, const Operands& operands) {
  return {.ids = operands.groups,
          .weights = operands.router_weights,
          .map = operands.expert_map,
          .mapped_ids = layer.experts.mapped_ids,
          .experts = static_cast<std::int32_t>(layer.batch),
          .weight_type = layer.experts.router_type,
          .wide_ids = layer.experts.wide_ids};
}

GEMMSMITH_HD float gelu_erf(float x) { return 0.5F * x * erfcf(-0.70710678F * x); }

struct HiddenFormula {
  ExpertActivation activation = ExpertActivation::swiglu;
  float gate_slope = 1;
  float gate_limit = INFINITY;
  float up_offset = 0;

  [[nodiscard]] GEMMSMITH_HD float swiglu(float gate, float up) const {
    const float capped = gate > gate_limit ? gate_limit : gate;
    return capped * sigmoid(gate_slope * capped) * (clamp(up, -gate_limit, gate_limit) + up_offset);
  }

  /// Calls `use` with the activation as a function, so that a loop over many values branches only once.
  template <typename Use>
  GEMMSMITH_HD auto with_function(Use use) const {
    switch (activation) {
      case ExpertActivation::swiglu: return use([this](float x, float up) { return swiglu(x, up); });
      case ExpertActivation::geglu: return use([](float x, float up) { return gelu(x) * up; });
      case ExpertActivation::geglu_erf: return use([](float x, float up) { return gelu_erf(x) * up; });
      case ExpertActivation::swish: return use([](float x, float) { return swish(x); });
      case ExpertActivation::gelu: return use([](float x, float) { return gelu(x); });
      case ExpertActivation::gelu_erf: return use([](float x, float) { return gelu_erf(x); });
      case ExpertActivation::relu: return use([](float x, float) { return x < 0 ? 0 : x; });
      case ExpertActivation::relu2: break;
    }
    return use([](float x, float) { return x < 0 ? 0 : x * x; });
  }

  /// An activation without a gate ignores `up`.
  [[nodiscard]] GEMMSMITH_HD float operator()(float x, float up) const {
    return with_function([=](auto function) { return function(x, up); });
  }
};

inline HiddenFormula make_hidden_formula(const Problem& layer, const Scalars& scalars) {
  return {layer.experts.activation, scalars.gate_slope, scalars.gate_limit, scalars.up_offset};
}

}  // namespace gemmsmith::stages

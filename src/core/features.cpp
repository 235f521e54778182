#include "gemmsmith/features.hpp"

#include <fmt/format.h>

#include <bit>

#include "gemmsmith/error.hpp"

namespace gemmsmith {
namespace {

std::string_view name_of(Feature feature) {
  switch (feature) {
    case Feature::batch: return "a batch";
    case Feature::packed_weights: return "packed weights";
    case Feature::addend: return "a matrix C";
    case Feature::bias: return "a bias";
    case Feature::output_scale: return "a scaled output";
    case Feature::batch_invariant: return "batch_invariant";
    case Feature::residual: return "a residual after an activation";
    case Feature::norm: return "a norm";
    case Feature::quantization: return "quantising the tokens";
    case Feature::groups: return "groups of rows";
    case Feature::experts: return "a layer of experts";
    case Feature::weight_only: return "integer or FP8 weights beside unquantised tokens";
    case Feature::narrow_scales: return "scales of 16 bits";
    case Feature::zero_points: return "zero points";
  }
  return {};
}

}  // namespace

void Features::require(const Problem& problem) const {
  const Features needed = features_of(problem);
  const auto check = [&]<typename Member>(Member kind, std::string_view prefix) {
    const std::uint32_t lacking = needed.masks_[kind_of(kind)] & ~masks_[kind_of(kind)];
    if (lacking == 0) return;
    const auto first = static_cast<Member>(std::countr_zero(lacking));
    throw Unsupported(fmt::format("it does not support {}{}", prefix, name_of(first)));
  };
  check(DType{}, "inputs of ");
  check(Scaling{}, "the scaling ");
  check(Activation{}, "the activation ");
  check(Feature{}, "");
}

}  // namespace gemmsmith

// What a problem asks of a kernel. Each kernel family lists what it supports, and is offered no problem that
// asks for more. So a field that it has never heard of cannot be dropped in silence.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "gemmsmith/export.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith {

enum class Feature : std::uint8_t {
  batch,
  packed_weights,
  addend,
  bias,
  output_scale,
  batch_invariant,
  residual,
  norm,
  quantization,
  groups,
  experts,
  weight_only,    ///< FP8, i8 or u4 weights beside wider tokens. The type e2m1 implies its pairings.
  narrow_scales,  ///< The weights' scales have 16 bits.
  zero_points
};

/// A set of Features, input types, Scalings and Activations.
class Features {
 public:
  constexpr explicit Features(auto... members) { (add(members), ...); }

  [[nodiscard]] constexpr Features with(auto... members) const {
    Features more = *this;
    (more.add(members), ...);
    return more;
  }
  [[nodiscard]] constexpr Features without(auto... members) const {
    Features fewer = *this;
    ((fewer.masks_[kind_of(members)] &= ~bit_of(members)), ...);
    return fewer;
  }
  constexpr void add(auto member, bool wanted = true) {
    masks_[kind_of(member)] |= wanted ? bit_of(member) : 0;
  }

  [[nodiscard]] constexpr bool covers(const Features& needed) const {
    std::uint32_t lacking = 0;
    for (std::size_t kind = 0; kind < masks_.size(); ++kind) lacking |= needed.masks_[kind] & ~masks_[kind];
    return lacking == 0;
  }
  /// Throws Unsupported, with the name of what is lacking, unless this covers the features of the problem.
  GEMMSMITH_API void require(const Problem& problem) const;

 private:
  static constexpr std::size_t kind_of(Feature /*member*/) { return 0; }
  static constexpr std::size_t kind_of(DType /*member*/) { return 1; }
  static constexpr std::size_t kind_of(Scaling /*member*/) { return 2; }
  static constexpr std::size_t kind_of(Activation /*member*/) { return 3; }
  static constexpr std::uint32_t bit_of(auto member) { return 1U << static_cast<unsigned>(member) % 32; }

  std::array<std::uint32_t, 4> masks_{};
};

/// The bindings name every field, so a new one does not compile until it has been considered here.
constexpr Features features_of(const Problem& problem) {
  [[maybe_unused]] const auto& [m, n, k, batch, a, b, c, d, a_scales, b_scales, epilogue, numerics,
                                constant_weights, prologue, grouping, experts] = problem;
  [[maybe_unused]] const auto& [type, order, ld, batch_stride, alignment] = b;
  [[maybe_unused]] const auto& [scaling, scale_order, scale_ld, scale_batch_stride, scales_type,
                                has_zero_points] = b_scales;
  [[maybe_unused]] const auto& [reads_c, has_bias, bias_type, bias_batch_stride, activation, scales_d,
                                c_is_residual] = epilogue;
  // The first two, like `constant_weights`, only give a kernel leave to do something.
  [[maybe_unused]] const auto& [fast_accum, tf32, batch_invariant] = numerics;
  [[maybe_unused]] const auto& [normalizes, gain_type, quantize_to, static_scale] = prologue;
  // Whoever declares `Feature::experts` takes all of these.
  [[maybe_unused]] const auto& [top, mapped_ids, wide_ids, router_type, weight_on_input, expert_activation,
                                interleaved, down, down_scales, has_down_bias, static_hidden_scale] = experts;
  Features features(a.type, type, a_scales.kind, scaling, activation);
  features.add(Feature::batch, batch > 1);
  features.add(Feature::packed_weights, order == Order::packed);
  features.add(Feature::addend, reads_c);
  features.add(Feature::bias, has_bias);
  features.add(Feature::output_scale, scales_d);
  features.add(Feature::batch_invariant, batch_invariant);
  features.add(Feature::residual, problem.adds_c_last());
  features.add(Feature::norm, normalizes);
  features.add(Feature::quantization, prologue.quantizes());
  features.add(problem.routed() ? Feature::experts : Feature::groups, problem.grouped());
  features.add(Feature::weight_only, problem.widens_weights() && type != DType::e2m1);
  features.add(Feature::narrow_scales, scales_type != ScaleType::standard);
  features.add(Feature::zero_points, has_zero_points);
  return features;
}

/// What every device has kernels for. Do not add to it: a new feature goes into the list of each family that
/// has learnt it.
inline constexpr Features kDenseProduct =
    Features(Feature::batch, Feature::packed_weights, Feature::addend, Feature::bias, Feature::output_scale,
             Feature::batch_invariant)
        .with(DType::f64, DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::e5m2, DType::e4m3_fnuz,
              DType::e5m2_fnuz, DType::i8, DType::e2m1)
        .with(Scaling::none, Scaling::tensor, Scaling::rowwise, Scaling::block, Scaling::mx, Scaling::nv)
        .with(Activation::none, Activation::relu, Activation::gelu, Activation::swish, Activation::clamp,
              Activation::sigmoid, Activation::swiglu);

/// `features`, for a family that has learnt all weight-only schemes too.
constexpr Features with_weight_only(const Features& features) {
  return features.with(Feature::weight_only, Feature::narrow_scales, Feature::zero_points, DType::u4,
                       Scaling::group32, Scaling::group64, Scaling::group128);
}

}  // namespace gemmsmith

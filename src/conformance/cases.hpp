// Seeded problems that between them reach every corner of a Problem.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <random>
#include <string>

#include "measure/fixture.hpp"

namespace gemmsmith::conformance {

inline constexpr auto kPrecisions = [] {
  std::array<Precision, kSchemes.size()> all{};
  std::ranges::transform(kSchemes, all.begin(), &Scheme::precision);
  return all;
}();

inline constexpr std::array kInferencePrecisions{
    Precision::bf16,      Precision::f16,  Precision::fp8_tensor,  Precision::fp8_rowwise,
    Precision::fp8_block, Precision::int8, Precision::mxfp4_weight};

inline constexpr std::array kWeightOnlyPrecisions{Precision::int4_weight, Precision::fp8_weight,
                                                  Precision::int8_weight, Precision::nvfp4_weight};

inline constexpr std::array kExpertActivations{ExpertActivation::swiglu,    ExpertActivation::geglu,
                                               ExpertActivation::geglu_erf, ExpertActivation::swish,
                                               ExpertActivation::gelu,      ExpertActivation::gelu_erf,
                                               ExpertActivation::relu,      ExpertActivation::relu2};

struct Shape {
  std::int64_t m, n, k;
};

struct Case {
  Problem problem;
  measure::FixtureOptions options{};
  bool vendor = true;  ///< Whether the vendor's kernels must pass too.
  /// Solutions to run beyond those that are due. Unset, the device decides.
  std::optional<int> more = std::nullopt;
};

std::string to_string(const Case& test);

/// Without padding, and with scalars that bring the results near 1, where activations bend.
Case dense_case(const Problem& problem);
Case dense_case(Shape shape, Precision precision, Order weight_order = Order::col_major);

/// These two pack 4-bit weights.
Case grouped_case(Shape shape, std::int64_t groups, Grouping grouping, Precision precision,
                  measure::Routing routing);
Case layer_case(std::int64_t tokens, const ExpertSizes& sizes, Precision precision,
                measure::Routing routing = measure::Routing::even,
                ExpertActivation activation = ExpertActivation::swiglu);

class CaseMaker {
 public:
  explicit CaseMaker(std::uint64_t seed) : random_(seed) {}

  /// Sizes, strides and pointers that the fastest kernels accept; everything else is random.
  Case aligned(Shape largest) { return make(largest, true); }
  /// Any valid problem.
  Case ragged(Shape largest) { return make(largest, false); }
  Case grouped(Shape largest, bool aligned);
  /// N bounds the hidden columns.
  Case layer(Shape largest, bool aligned);
  /// A single product with f32 weights.
  Case router(Shape largest, bool aligned);

 private:
  Case make(Shape largest, bool aligned, Grouping grouping = Grouping::none);
  /// Varies all but the sizes and the inputs' types.
  Case complete(Problem problem, bool aligned);
  std::int64_t size(std::int64_t largest, std::int64_t multiple);
  void vary_inputs(Problem& problem);
  void vary_weights(Problem& problem);
  void vary_output(Problem& problem);
  void vary_prologue(Problem& problem);
  void vary_orders(Problem& problem, bool aligned);
  void vary_strides(Problem& problem, bool aligned);
  void vary_experts(Problem& layer);
  void vary_types_of_layer(Problem& layer);
  measure::Routing any_routing();

  bool one_in(unsigned odds) { return random_() % odds == 0; }
  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  std::mt19937_64 random_;
};

}  // namespace gemmsmith::conformance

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

class CaseMaker {
 public:
  explicit CaseMaker(std::uint64_t seed) : random_(seed) {}

  /// Sizes, strides and pointers that the fastest kernels accept; everything else is random.
  Case aligned(Shape largest) { return make(largest, true); }
  /// Any valid problem.
  Case ragged(Shape largest) { return make(largest, false); }

 private:
  Case make(Shape largest, bool aligned);
  std::int64_t size(std::int64_t largest, std::int64_t multiple);
  void vary_inputs(Problem& problem);
  void vary_output(Problem& problem);
  void vary_prologue(Problem& problem);
  void vary_orders(Problem& problem, bool aligned);
  void vary_strides(Problem& problem, bool aligned);

  bool one_in(unsigned odds) { return random_() % odds == 0; }
  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  std::mt19937_64 random_;
};

}  // namespace gemmsmith::conformance

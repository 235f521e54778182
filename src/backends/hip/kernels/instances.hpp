// The list of AMD kernels, which drives the build, the search and the tests.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "gemmsmith/dtype.hpp"

namespace gemmsmith::hip {

enum class Target : std::uint8_t { gfx942, gfx950, gfx1201 };

inline constexpr std::array kTargetNames{"gfx942", "gfx950", "gfx1201"};

constexpr int wave_size(Target target) { return target == Target::gfx1201 ? 32 : 64; }

/// How products are formed. `mxfp4` widens the weights to bf16; `f32` and `f64` use no matrix unit.
enum class Arithmetic : std::uint8_t { bf16, f16, i8, fp8, mxfp4, f32, f64 };

constexpr bool is_tiled(Arithmetic arithmetic) { return arithmetic < Arithmetic::f32; }

/// A K step takes this much of every line in LDS, whatever the type.
inline constexpr int kStepBytes = 128;
inline constexpr int kMostThreads = 256;
/// Rows and columns of a matrix instruction's result.
inline constexpr int kSide = 16;

struct Instance {
  Arithmetic arithmetic;
  int m;
  int n;

  /// Of an element in LDS.
  [[nodiscard]] constexpr int element_bytes() const {
    if (!is_tiled(arithmetic)) return sum_bytes();
    return arithmetic == Arithmetic::i8 || arithmetic == Arithmetic::fp8 ? 1 : 2;
  }
  [[nodiscard]] constexpr int sum_bytes() const { return arithmetic == Arithmetic::f64 ? 8 : 4; }
  [[nodiscard]] constexpr int step_length() const { return kStepBytes / element_bytes(); }
  [[nodiscard]] constexpr int threads(Target target) const {
    if (!is_tiled(arithmetic)) return kMostThreads;
    return std::min(+kMostThreads, m / kSide * (n / kSide) * wave_size(target));
  }
  /// The finished sums reuse the memory of the steps.
  [[nodiscard]] constexpr int lds_bytes() const {
    return std::max((is_tiled(arithmetic) ? 2 : 1) * (m + n) * kStepBytes, m * n * sum_bytes());
  }

  bool operator==(const Instance&) const = default;
};

#define GEMMSMITH_HIP_TILED(X, arithmetic) \
  X(arithmetic, 16, 64) X(arithmetic, 32, 128) X(arithmetic, 64, 128) X(arithmetic, 128, 128)
#define GEMMSMITH_HIP_GENERIC(X, arithmetic) X(arithmetic, 16, 64) X(arithmetic, 64, 64)

/// Calls X(arithmetic, m, n) for each. Its symbol is gemm_ARITHMETIC_MxN.
#define GEMMSMITH_HIP_INSTANCES(X) \
  GEMMSMITH_HIP_TILED(X, bf16)     \
  GEMMSMITH_HIP_TILED(X, f16)      \
  GEMMSMITH_HIP_TILED(X, i8)       \
  GEMMSMITH_HIP_TILED(X, fp8)      \
  GEMMSMITH_HIP_TILED(X, mxfp4)    \
  GEMMSMITH_HIP_GENERIC(X, f32)    \
  GEMMSMITH_HIP_GENERIC(X, f64)

}  // namespace gemmsmith::hip

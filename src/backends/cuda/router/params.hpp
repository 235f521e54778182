// The one argument of a router kernel.
#pragma once

#include <cstdint>

#include "backends/cuda/router/config.hpp"
#include "gemmsmith/stages/common/divisor.hpp"
#include "gemmsmith/stages/common/formula.hpp"

namespace gemmsmith::cuda::router {

/// Strides are in bytes. A "line" is a token or an output channel.
struct Input {
  const std::uint8_t* data = nullptr;
  std::uint32_t lines = 0;
  std::uint32_t line_stride = 0;
  std::uint32_t panel_stride = 0;
};

struct Params {
  Input a;
  Input b;
  std::uint32_t k = 0;
  std::uint32_t block_k = 0;
  stages::Divisor blocks_n{};
  /// The knobs, as exponents of two.
  std::uint32_t log_warps_m = 0;
  std::uint32_t log_warps_k = 0;
  std::uint32_t log_cluster = 0;
  std::uint32_t prefetch_pace = 0;  ///< In clocks.
  bool early_weights = false;       ///< B may be read before the previous kernel has finished.
  bool simple = false;              ///< Only alpha and a bias stand between the sums and an f32 D.
  stages::Formula<float> formula;
};

Params make_params(const Problem& problem, const Config& config, const Operands& operands,
                   const Scalars& scalars);

}  // namespace gemmsmith::cuda::router

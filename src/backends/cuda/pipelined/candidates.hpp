// What the pipelined kernels offer for a problem, as in `cuda.pipelined_int4_32x128.splitk4`. This needs
// neither a GPU nor CUDA.
#pragma once

#include <optional>
#include <vector>

#include "backends/cuda/pipelined/setup.hpp"
#include "gemmsmith/features.hpp"
#include "gemmsmith/plan.hpp"

namespace gemmsmith::cuda::pipelined {

/// The pre-passes add E5M2, the FNUZ types and 4-bit tokens to what the tiles multiply.
inline constexpr Features kFeatures = with_weight_only(kDenseProduct)
                                          .with(Feature::residual, Feature::groups, Feature::experts)
                                          .without(DType::f64, DType::f32);

/// They come in any order.
std::vector<Candidate> candidates(const Problem& problem, const Device& device);

/// The fastest of them, without naming the others.
std::optional<Candidate> best(const Problem& problem, const Device& device);

Solution to_solution(const Config& config);

/// Empty if the kernel is not one of these. Throws Unsupported for a knob that they lack.
std::optional<Config> to_config(const Solution& solution);

}  // namespace gemmsmith::cuda::pipelined

// What the generic kernels offer for a problem: `cuda.generic_128x128` and `cuda.generic_32x64`, with the
// knobs `splitkN`, `streamk` and `restaged`, which groups and experts do without. This needs neither a GPU
// nor CUDA.
#pragma once

#include <optional>
#include <vector>

#include "backends/cuda/generic/setup.hpp"
#include "gemmsmith/features.hpp"
#include "gemmsmith/plan.hpp"

namespace gemmsmith::cuda::generic {

inline constexpr Features kFeatures =
    with_weight_only(kDenseProduct).with(Feature::residual, Feature::groups, Feature::experts);

/// They come in any order.
std::vector<Candidate> candidates(const Problem& problem, const Device& device);

/// The fastest of them, without naming the others. Empty if no grid holds the problem, and perhaps if
/// it takes longer than `limit_us`.
std::optional<Candidate> best(const Problem& problem, const Device& device, double limit_us);

/// Empty if the kernel is not one of these. Throws Unsupported for a knob that they lack.
std::optional<Config> to_config(const Solution& solution);

}  // namespace gemmsmith::cuda::generic

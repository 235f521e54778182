// What the direct kernels offer for a problem. This needs neither a GPU nor CUDA.
#pragma once

#include <optional>
#include <vector>

#include "gemmsmith/features.hpp"
#include "gemmsmith/plan.hpp"
#include "model/hopper/figures.hpp"

namespace gemmsmith::cuda::direct {

/// They sum in another order than the kernels for many tokens, so they are not batch invariant.
inline constexpr Features kFeatures = with_weight_only(kDenseProduct.with(Feature::residual))
                                          .without(Feature::batch_invariant, DType::f64, DType::f32,
                                                   DType::e5m2, DType::e4m3_fnuz, DType::e5m2_fnuz);

std::vector<Candidate> candidates(const Problem& problem, const Device& device,
                                  const model::hopper::Figures& figures);
/// The fastest of `candidates`, unless it takes longer than `limit_us`.
std::optional<Candidate> best(const Problem& problem, const Device& device,
                              const model::hopper::Figures& figures, double limit_us);

}  // namespace gemmsmith::cuda::direct

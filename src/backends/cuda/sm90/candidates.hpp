// What the Hopper kernels offer for a problem. This needs neither a GPU nor CUDA.
#pragma once

#include <optional>
#include <vector>

#include "backends/cuda/common/device.hpp"
#include "gemmsmith/plan.hpp"
#include "gemmsmith/stages/sm90/fit.hpp"
#include "model/hopper/config.hpp"
#include "model/hopper/figures.hpp"

namespace gemmsmith::cuda::sm90 {

/// The pre-passes add FNUZ types to what the tiles support.
inline constexpr Features kFeatures = stages::kTileFeatures.with(DType::e4m3_fnuz, DType::e5m2_fnuz);

/// The pre-passes that a kernel may do without.
struct Route {
  bool keeps_row_major_scales = false;
  bool keeps_weights = false;     ///< The main loop dequantises them.
  bool keeps_fp8_tokens = false;  ///< It does so to FP8.
};

constexpr Route route_of(const model::hopper::Config& config) {
  return {config.row_major_scales, config.tile().loop().dequantizes,
          config.tile().math == stages::Math::w4a8};
}

/// The problem after the pre-passes that bring its inputs within reach of TMA and wgmma.
Problem staged_problem(Problem problem, Route route);

std::vector<Candidate> candidates(const Problem& problem, const Device& device,
                                  const model::hopper::Figures& figures);
/// The fastest of `candidates`, found without naming the others. It may be left out if it takes longer
/// than `limit_us`.
std::optional<Candidate> best(const Problem& problem, const Device& device,
                              const model::hopper::Figures& figures, double limit_us);

/// The solution's predicted time over that of `best`. Nothing unless it is one of these kernels and can run.
std::optional<double> slowdown(const Problem& problem, const Solution& solution, const Device& device,
                               const model::hopper::Figures& figures);

}  // namespace gemmsmith::cuda::sm90

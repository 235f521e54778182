// What the Hopper kernels offer for a problem. This needs neither a GPU nor CUDA.
#pragma once

#include <optional>
#include <vector>

#include "gemmsmith/plan.hpp"
#include "model/hopper/config.hpp"

namespace gemmsmith::cuda::sm90 {

inline bool is_hopper(const Device& device) { return device.arch == "sm_90"; }

/// The pre-passes that a kernel may do without.
struct Route {
  bool keeps_row_major_scales = false;
  bool keeps_mxfp4 = false;
};

constexpr Route route_of(const model::hopper::Config& config) {
  return {config.row_major_scales, config.tile().math == stages::Math::mxfp4};
}

/// The problem after the pre-passes that bring its inputs within reach of TMA and wgmma.
Problem staged_problem(Problem problem, Route route);

std::vector<Candidate> candidates(const Problem& problem, const Device& device);
/// The fastest of `candidates`, found without naming the others. It may be left out if it takes longer
/// than `limit_us`.
std::optional<Candidate> best(const Problem& problem, const Device& device, double limit_us);

}  // namespace gemmsmith::cuda::sm90

// A block as the team that runs a pass.
#pragma once

#include <algorithm>

#include "backends/experts/team.hpp"

namespace gemmsmith::cuda::generic {

struct BlockTeam {
  int thread;
  int threads;
  std::int32_t* shared;

  GEMMSMITH_DEVICE void sync() const { __syncthreads(); }
};

/// The blocks go round until the items are done.
template <typename Pass>
unsigned blocks_for(const Pass& pass) {
  constexpr std::int64_t kLargestGrid = 65536;
  return static_cast<unsigned>(std::clamp<std::int64_t>(pass.items(), 1, kLargestGrid));
}

template <typename Pass>
GEMMSMITH_DEVICE void run_pass(const Pass& pass, unsigned blocks) {
  __shared__ std::int32_t shared[experts::kTeamThreads];
  const BlockTeam team{static_cast<int>(threadIdx.x), experts::kTeamThreads, shared};
  for (std::int64_t item = blockIdx.x; item < pass.items(); item += blocks) pass(item, team);
}

}  // namespace gemmsmith::cuda::generic

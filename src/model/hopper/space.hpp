// The configurations that are worth trying on a problem.
#pragma once

#include <vector>

#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"
#include "model/hopper/config.hpp"
#include "model/hopper/pipeline.hpp"

namespace gemmsmith::model::hopper {

/// Each of them can run the problem as it lies in memory.
std::vector<Config> search_space(const Problem& problem, const Device& device);

/// Beside f16 tokens, one large MXFP4 scale makes a warpgroup sum all its lines in another order. So under
/// `batch_invariant`, the tiles of every M must give a warpgroup the same lines.
constexpr bool fixes_warpgroup_lines(const Problem& problem) {
  return problem.numerics.batch_invariant && problem.a.type == DType::f16 &&
         problem.b_scales.kind == Scaling::mx;
}

// The same space is a tree, for a search that leaves branches out: kernels, then a Divider's divisions, then
// Pipelines.

/// Places in `kTiles`.
std::vector<std::size_t> suitable_kernels(const Problem& problem);

Config complete(const Division& division, const Pipeline& pipeline);

bool is_legal(const Problem& problem, const Device& device, const Config& config);

}  // namespace gemmsmith::model::hopper

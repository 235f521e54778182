#pragma once

#include "backends/cpu/scratch.hpp"

namespace gemmsmith::cpu {

/// A part of one D of the batch.
struct Tile {
  std::int64_t batch = 0;
  Range rows;
  Range columns;
  std::int64_t seam = 0;  ///< `columns` count from this one, where B's blocks of scales start anew.
};

/// One thread computes the tile's sums and finishes them.
void compute_tile(const Problem& problem, const Kernels& kernels, const Config& config,
                  const Operands& operands, const Scalars& scalars, const Scratch& scratch, const Tile& tile);

}  // namespace gemmsmith::cpu

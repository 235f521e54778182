// What a tile kernel takes on an AMD GPU: one of ours, or the best that a tuned library has.
#pragma once

#include <vector>

#include "gemmsmith/plan.hpp"
#include "model/groups/even_routing.hpp"

namespace gemmsmith::model {

/// What a card's specifications do not tell.
struct TileFigures {
  double matrix_share = 1;  ///< Of the peak rates, that a kernel which does nothing else can reach.
  double memory_share = 1;
  double launch_us = 3;
  double step_us = 0.15;  ///< A block's wait for one step along K, which other resident blocks can fill.
  double split_us = 5;    ///< Starting the merge of a split K.
  double load_bytes_per_clock = 20;  ///< From L2 into one compute unit.
  double store_bytes_per_clock = 6;
};

struct Tiling {
  int m;
  int n;
  int split = 1;
  bool stream_k = false;
  bool by_chiplet = true;  ///< Each chiplet gets neighbouring tiles.
};

Estimate estimate_tiles(const Problem& problem, const Device& device, const TileFigures& figures,
                        const Tiling& tiling);

/// A tuned library's tiles, fastest first, with names such as `predicted.tile_128x128.splitk2`. The problem
/// is not empty.
std::vector<Candidate> tile_candidates(const Problem& problem, const Device& device,
                                       const TileFigures& figures);

/// The time of the first of `tile_candidates`.
double least_tile_us(const Problem& problem, const Device& device, const TileFigures& figures);

}  // namespace gemmsmith::model

// The settings and the cost of the paths that multiply squares.
#pragma once

#include <vector>

#include "gemmsmith/plan.hpp"
#include "model/cpu/config.hpp"

namespace gemmsmith::cpu {

/// Of bf16 in one core. INT8 has twice as many.
inline constexpr double kAmxProductsPerCycle = 512;

std::vector<Config> square_configs(const Problem& problem, const Device& device, Path path);

/// What one thread spends on one tile, in cycles.
TimeParts square_tile_cycles(const Problem& problem, const Device& device, const Config& config,
                             const Grid& grid);

}  // namespace gemmsmith::cpu

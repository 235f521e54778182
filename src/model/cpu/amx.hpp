// The settings and the cost of the path through AMX.
#pragma once

#include <vector>

#include "gemmsmith/plan.hpp"
#include "model/cpu/config.hpp"

namespace gemmsmith::cpu {

/// Of bf16 in one core. INT8 has twice as many.
inline constexpr double kAmxProductsPerCycle = 512;

std::vector<Config> amx_configs(const Problem& problem, const Device& device);

/// What one thread spends on one tile, in cycles.
TimeParts amx_tile_cycles(const Problem& problem, const Device& device, const Config& config,
                          const Grid& grid);

}  // namespace gemmsmith::cpu

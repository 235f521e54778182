// The settings of the CPU kernels that are worth trying, with block sizes that follow from the caches.
#pragma once

#include <vector>

#include "model/cpu/cost.hpp"

namespace gemmsmith::cpu {

struct RatedConfig {
  Config config;
  Prediction prediction;
};

/// Settings of one path that differ on this problem, in no order. Empty if the path cannot run it.
std::vector<RatedConfig> rate_configs(const Problem& problem, const Device& device, const InstructionSet& isa,
                                      Path path);

}  // namespace gemmsmith::cpu

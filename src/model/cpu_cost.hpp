// The CPU's analytical model: which settings are worth trying, and how long each should take.
#pragma once

#include <vector>

#include "gemmsmith/device.hpp"
#include "model/cpu_config.hpp"

namespace gemmsmith::cpu {

/// Fills in `arch` and the rates of a device whose clock is known, for `cores` physical cores.
void estimate_rates(Device& device, const InstructionSet& best, int cores);

double predict_us(const Problem& problem, const Device& device, const InstructionSet& isa,
                  const Config& config);

struct RankedConfig {
  Config config;
  double predicted_us = 0;
};

/// Settings for one path that differ on this problem, fastest first.
std::vector<RankedConfig> rank_configs(const Problem& problem, const Device& device,
                                       const InstructionSet& isa, Path path);

}  // namespace gemmsmith::cpu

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

/// Settings that no solution names are chosen for this, so that the number of threads cannot change a bit.
inline Device on_one_thread(Device device) {
  device.compute_units = 1;
  return device;
}

RatedConfig fastest_config(const Problem& problem, const Device& device, const InstructionSet& isa);

/// The settings of a layer's first product serve its second too, unless the weights lie differently or the
/// path cannot take its types.
Config config_for_down(const Problem& layer, const Config& up, const Device& device,
                       const InstructionSet& isa);

}  // namespace gemmsmith::cpu

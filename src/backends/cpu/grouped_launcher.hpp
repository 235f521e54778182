#pragma once

#include <memory>

#include "backends/backend.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/experts/groups.hpp"

namespace gemmsmith::cpu {

/// Settings for the groups that have about this many rows.
struct SizedConfig {
  Config config;
  std::int64_t rows = 0;
};

/// Groups of other sizes than `given` get the model's settings. Throws Unsupported if the tiles are too
/// large.
std::unique_ptr<const Launcher> make_grouped_launcher(const experts::Product& product, const Kernels& kernels,
                                                      const SizedConfig& given, const Device& device);

}  // namespace gemmsmith::cpu

#pragma once

#include "backends/cpu/grouped_launcher.hpp"

namespace gemmsmith::cpu {

/// Runs a layer of experts. `given` suits its first product.
std::unique_ptr<const Launcher> make_layer_launcher(const Problem& layer, const Kernels& kernels,
                                                    const SizedConfig& given, const Device& device);

}  // namespace gemmsmith::cpu

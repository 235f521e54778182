#pragma once

#include <memory>

#include "backends/backend.hpp"
#include "backends/cpu/kernels.hpp"

namespace gemmsmith::cpu {

/// Throws Unsupported if the tiles are too large or too many.
std::unique_ptr<const Launcher> make_launcher(const Problem& problem, const Kernels& kernels,
                                              const Config& config, int available_threads);

}  // namespace gemmsmith::cpu

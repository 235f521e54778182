#pragma once

#include <memory>

#include "backends/backend.hpp"
#include "backends/cpu/kernels.hpp"

namespace gemmsmith::cpu {

inline constexpr std::size_t kMaxScratchBytes = 32'000'000;  ///< Of one thread.

/// Throws Unsupported if the tiles are too large or too many.
std::unique_ptr<const Launcher> make_launcher(const Problem& problem, const Kernels& kernels,
                                              const Config& config, int available_threads);

}  // namespace gemmsmith::cpu

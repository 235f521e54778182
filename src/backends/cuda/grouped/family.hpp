#pragma once

#include <memory>

#include "backends/backend.hpp"

namespace gemmsmith::cuda::grouped {

/// Returns null if the solution is of another family. A layer may still have its prologue.
std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution, const Device& device);

}  // namespace gemmsmith::cuda::grouped

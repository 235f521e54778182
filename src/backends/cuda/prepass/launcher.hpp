// Lets a kernel that wants its inputs in one form run a problem that has them in another.
#pragma once

#include <memory>

#include "backends/backend.hpp"
#include "backends/cuda/prepass/staging.hpp"

namespace gemmsmith::cuda {

/// Runs the `Staging` between the two problems on the device that is current now, then `inner`, which takes
/// `staged`. A dependent launch of `inner` overlaps with it, unless B is converted and `staged` declares it
/// fixed.
std::unique_ptr<const Launcher> with_restaging(const Problem& original, const Problem& staged,
                                               std::unique_ptr<const Launcher> inner);

}  // namespace gemmsmith::cuda

#pragma once

#include "backends/platform.hpp"

namespace gemmsmith {

/// Makes a workspace of `scratch`, which may hold anything, or of borrowed memory if it is null.
void launch_on_scratch(Platform& platform, const Launcher& launcher, const Operands& operands,
                       const Scalars& scalars, void* scratch, Stream stream);

}  // namespace gemmsmith

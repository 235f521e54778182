#pragma once

#include "backends/hip/kernels/instances.hpp"

namespace gemmsmith::hip {

/// The ELF image with the target's kernels. Null if the build had no compiler for them.
const void* code_object(Target target);

}  // namespace gemmsmith::hip

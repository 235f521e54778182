#pragma once

#include "backends/hip/kernels/instances.hpp"
#include "gemmsmith/device.hpp"

namespace gemmsmith::hip {

/// What the runtime reports, and for the rates what is published about the architecture. Throws Error if
/// there are no kernels for the GPU.
Device describe_device(int index);

/// Of a device that `describe_device` gave.
Target target_of(const Device& device);

}  // namespace gemmsmith::hip

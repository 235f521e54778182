#pragma once

#include "backends/platform.hpp"

namespace gemmsmith {

/// The platform behind one of `devices()`. It lives as long as the process.
Platform& platform_of(const Device& device);

}  // namespace gemmsmith

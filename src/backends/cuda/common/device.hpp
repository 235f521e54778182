#pragma once

#include "gemmsmith/device.hpp"

namespace gemmsmith::cuda {

inline constexpr const char* kBackendName = "cuda";

inline bool is_hopper(const Device& device) { return device.arch == "sm_90"; }

}  // namespace gemmsmith::cuda

#pragma once

#include <cstdlib>

#include "gemmsmith/device.hpp"

namespace gemmsmith::cuda {

inline constexpr const char* kBackendName = "cuda";

inline bool is_hopper(const Device& device) { return device.arch == "sm_90"; }

/// It is 89 for sm_89, and 0 for a device of another maker.
inline long architecture_of(const Device& device) {
  return device.arch.starts_with("sm_") ? std::strtol(device.arch.c_str() + 3, nullptr, 10) : 0;
}

/// Whether a kernel can start before the previous one has ended.
inline bool overlaps_launches(const Device& device) { return architecture_of(device) >= 90; }

}  // namespace gemmsmith::cuda

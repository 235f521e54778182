// How tests steer and recognise the stand-in for the HIP runtime. It reads the variables at each use.
#pragma once

#include "gemmsmith/device.hpp"

namespace gemmsmith::hip {

/// A list such as "gfx942,gfx1201/32": each GPU's architecture, and if it matters its multiprocessors.
inline constexpr const char* kGpusVariable = "STAND_IN_GPUS";
/// The runtime's major version.
inline constexpr const char* kVersionVariable = "STAND_IN_VERSION";
/// The name of a function that is to fail, "lanes" for a matrix instruction with another layout than the
/// published one, or "idle" for launches that do nothing.
inline constexpr const char* kFaultVariable = "STAND_IN_FAULT";

inline constexpr const char* kEmulatedName = "Emulated ";

inline bool is_emulated(const Device& device) { return device.name.starts_with(kEmulatedName); }

}  // namespace gemmsmith::hip

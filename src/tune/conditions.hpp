#pragma once

#include <string>

#include "gemmsmith/device.hpp"

namespace gemmsmith::tune {

/// What decides a device's timings besides its name, the build and the tuner's flags: the threads or
/// multiprocessors, the calibration, the vendor's libraries and the variables that those read.
std::string conditions_of(const Device& device);

}  // namespace gemmsmith::tune

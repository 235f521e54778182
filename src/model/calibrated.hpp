// What the model takes from GEMMSMITH_PROFILE for a device of this machine.
#pragma once

#include "model/profile.hpp"

namespace gemmsmith::model {

/// Returns null unless that profile describes the device. Throws InputError if it cannot be read.
const Profile* users_profile(const Device& device);

/// Returns the device with the profile's rates. Its sizes stay its own, since kernels must fit them.
Device as_calibrated(Device device);

const hopper::FigureSets& hopper_figures(const Device& device);

}  // namespace gemmsmith::model

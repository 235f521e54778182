#include "model/calibrated.hpp"

#include <cstdlib>

#include "core/refuse.hpp"

namespace gemmsmith::model {

const Profile* users_profile(const Device& device) {
  static const Profile* const loaded = []() -> const Profile* {
    const char* const id = std::getenv("GEMMSMITH_PROFILE");
    try {
      return id == nullptr || *id == '\0' ? nullptr : new Profile(load_profile(id));
    } catch (const InputError& error) {
      refuse("GEMMSMITH_PROFILE: {}", error.what());
    }
  }();
  return loaded != nullptr && loaded->device.name == device.name ? loaded : nullptr;
}

Device as_calibrated(Device device) {
  if (const Profile* const profile = users_profile(device)) {
    for (const auto rate : kRates) device.*rate = profile->device.*rate;
  }
  return device;
}

const hopper::FigureSets& hopper_figures(const Device& device) {
  const Profile* const profile = users_profile(device);
  return profile != nullptr ? profile->hopper : default_hopper_figures();
}

}  // namespace gemmsmith::model

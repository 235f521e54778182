// What the model says about a device that need not be present.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/plan.hpp"
#include "model/profile.hpp"

namespace gemmsmith {

/// What `--device` names when only predictions are wanted.
struct Target {
  model::Profile profile;
  const Device* present = nullptr;  ///< Null for a profile.
};

/// Takes what `find_device` does, a built-in profile or a profile's file. Throws InputError otherwise.
Target find_target(std::string_view id);

/// The built-in profile of the hardware with this Device::name.
std::optional<model::Profile> profile_named(std::string_view device_name);

/// Our own candidates, fastest first, without touching any hardware. The problem is valid.
std::vector<Candidate> predict(const Problem& problem, const model::Profile& profile);

/// What a Plan takes where no table applies. `best` is the first of `predict`. A profile cannot ask cuBLASLt
/// which kernel it would run.
std::string untuned_choice(const Problem& problem, const Target& target, const Solution& best);

}  // namespace gemmsmith

#include "runtime/prediction.hpp"

#include <fmt/ranges.h>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/cuda/candidates.hpp"
#include "backends/cuda/standing.hpp"
#include "backends/hip/candidates.hpp"
#include "core/prologue.hpp"
#include "core/refuse.hpp"
#include "model/calibrated.hpp"
#include "runtime/composition.hpp"
#include "runtime/environment.hpp"
#include "runtime/platforms.hpp"
#include "runtime/selection.hpp"

namespace gemmsmith {

Target find_target(std::string_view id) {
  if (model::names_profile(id)) return {model::load_profile(id)};
  const Device* device = nullptr;
  try {
    device = &find_device(id);
  } catch (const InputError& error) {
    refuse("{}. Predictions also take a profile's .json file, or one of {}", error.what(),
           fmt::join(model::profile_ids(), ", "));
  }
  model::Profile profile = model::profile_of(model::as_calibrated(*device));
  profile.hopper = model::hopper_figures(*device);
  return {std::move(profile), device};
}

std::optional<model::Profile> profile_named(std::string_view device_name) {
  for (const std::string_view id : model::profile_ids()) {
    model::Profile profile = model::load_profile(id);
    if (profile.device.name == device_name) return profile;
  }
  return std::nullopt;
}

std::vector<Candidate> predict(const Problem& problem, const model::Profile& profile) {
  if (problem.empty()) return {{.solution = {"predicted", "empty"}}};
  if (!problem.prologue.empty()) {
    std::vector<Candidate> all = predict(after_prologue(problem), profile);
    add_prologue_time(problem, profile.device, all);
    return all;
  }
  // The tuned library's model knows no groups, so those get our own kernels' times.
  if (model::predicts_tuned_library(profile) && !problem.grouped())
    return model::tile_candidates(problem, profile.device, profile.tiles);
  switch (profile.device.kind) {
    case DeviceKind::cpu: return cpu::backend().candidates(problem, profile.device);
    case DeviceKind::cuda: return cuda::own_candidates(problem, profile.device, profile.hopper);
    case DeviceKind::hip: break;
  }
  return hip::own_candidates(problem, profile.device);
}

std::string untuned_choice(const Problem& problem, const Target& target, const Solution& best) {
  const bool is_nvidia = target.profile.device.kind == DeviceKind::cuda;
  if (!is_nvidia || problem.empty() || cuda::keeps_up(after_prologue(problem), best, target.profile.device))
    return best.name();
  if (target.present != nullptr)
    return model_choice(platform_of(*target.present).backends(), problem, *target.present, {}).name();
  if (!environment::vendor() || problem.numerics.batch_invariant) return best.name();
  return "cublaslt, or else " + best.name();
}

}  // namespace gemmsmith

#include "runtime/platforms.hpp"

#include "backends/cpu/cpu_platform.hpp"
#include "backends/cuda/cuda_platform.hpp"
#include "core/refuse.hpp"
#include "core/text.hpp"
#include "model/profile.hpp"

namespace gemmsmith {
namespace {

// Platforms are never destroyed: at exit the driver may be gone already, and other threads may still launch.

Platform& cpu_platform() {
  static Platform* const platform = cpu::open_platform().release();
  return *platform;
}

struct Gpus {
  std::vector<std::unique_ptr<Platform>> platforms;
  std::string why_none;
};

/// Opened on first need, since starting the driver takes time and a process cannot fork after it.
const Gpus& gpus() {
  static const Gpus* const opened = [] {
    auto found = std::make_unique<Gpus>();
#ifdef GEMMSMITH_WITH_CUDA
    found->platforms = cuda::open_platforms(found->why_none);
#else
    found->why_none = "gemmsmith was built without CUDA";
#endif
    return found.release();
  }();
  return *opened;
}

/// Without an index, the first.
Platform& gpu_platform(std::optional<int> index) {
  const Gpus& all = gpus();
  for (const auto& platform : all.platforms) {
    if (!index || platform->device().index == index) return *platform;
  }
  if (all.platforms.empty()) refuse("there is no CUDA device: {}", all.why_none);
  std::string usable;
  for (const auto& platform : all.platforms) usable += id_of(platform->device()) + ", ";
  refuse("there is no device cuda:{}; this machine has {}cpu", index.value_or(0), usable);
}

}  // namespace

Platform& platform_of(const Device& device) {
  if (device.kind == DeviceKind::hip)
    refuse("{} cannot run anything: there is no HIP back end", id_of(device));
  return device.kind == DeviceKind::cpu ? cpu_platform() : gpu_platform(device.index);
}

const std::vector<Device>& devices() {
  static const std::vector<Device> all = [] {
    std::vector<Device> found;
    found.reserve(gpus().platforms.size() + 1);
    for (const auto& platform : gpus().platforms) found.push_back(platform->device());
    found.push_back(cpu_platform().device());
    return found;
  }();
  return all;
}

const Device& find_device(std::string_view id) {
  if (id == "cpu" || (id == "auto" && gpus().platforms.empty())) return cpu_platform().device();
  if (id == "cuda" || id == "auto") return gpu_platform(std::nullopt).device();
  if (model::names_profile(id)) refuse("{} is a profile, which can predict but not run", excerpt(id));
  if (id.starts_with("hip")) refuse("device {} is not available: there is no HIP back end", excerpt(id));
  std::string_view rest = id;
  const bool is_cuda = take_until(rest, ':') == "cuda";
  const std::optional<int> index = to_integer<int>(rest);
  if (!is_cuda || !index) refuse("unknown device {}; expected auto, cpu, cuda or cuda:INDEX", excerpt(id));
  return gpu_platform(index).device();
}

}  // namespace gemmsmith

#include "runtime/platforms.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "backends/cpu/cpu_platform.hpp"
#include "backends/cpu/host.hpp"
#include "backends/cuda/platform/cuda_platform.hpp"
#include "backends/hip/hip_platform.hpp"
#include "core/refuse.hpp"
#include "core/text.hpp"
#include "model/profile.hpp"

namespace gemmsmith {
namespace {

// Platforms are never destroyed: at exit the driver may be gone already, and other threads may still launch.

/// There is one for each number of threads. No lock is taken, which a forked child might find held.
Platform& cpu_platform(int threads) {
  static std::array<std::atomic<Platform*>, cpu::kMostThreads> platforms;
  threads = std::clamp(threads, 1, cpu::kMostThreads);
  std::atomic<Platform*>& place = platforms.at(threads - 1);
  if (Platform* known = place.load()) return *known;
  std::unique_ptr<Platform> opened = cpu::open_platform(threads);
  Platform* first = nullptr;
  return place.compare_exchange_strong(first, opened.get()) ? *opened.release() : *first;
}

struct Gpus {
  std::vector<std::unique_ptr<Platform>> platforms;
  std::string why_none;
};

using Opener = std::vector<std::unique_ptr<Platform>> (*)(std::string& why_none);

/// On first need, since starting a driver takes time and a process cannot fork after it.
template <Opener kOpen>
const Gpus& opened() {
  static const Gpus* const all = [] {
    auto found = std::make_unique<Gpus>();
    found->platforms = kOpen(found->why_none);
    return found.release();
  }();
  return *all;
}

const Gpus& gpus(DeviceKind kind) {
  if (kind == DeviceKind::hip) return opened<hip::open_platforms>();
#ifdef GEMMSMITH_WITH_CUDA
  return opened<cuda::open_platforms>();
#else
  static const Gpus none{.why_none = "gemmsmith was built without CUDA"};
  return none;
#endif
}

constexpr std::array kGpuKinds{DeviceKind::cuda, DeviceKind::hip};

/// Without an index, the first.
Platform& gpu_platform(DeviceKind kind, std::optional<int> index) {
  const Gpus& all = gpus(kind);
  for (const auto& platform : all.platforms) {
    if (!index || platform->device().index == index) return *platform;
  }
  if (all.platforms.empty())
    refuse("there is no {} device: {}", kind == DeviceKind::hip ? "HIP" : "CUDA", all.why_none);
  std::string usable;
  for (const auto& platform : all.platforms) usable += id_of(platform->device()) + ", ";
  refuse("there is no device {}; this machine has {}cpu", id_of({.kind = kind, .index = index.value_or(0)}),
         usable);
}

}  // namespace

Platform& platform_of(const Device& device) {
  if (device.kind == DeviceKind::cpu) return cpu_platform(device.compute_units);
  return gpu_platform(device.kind, device.index);
}

const Device& cpu_device(int threads) {
  if (threads < 0) refuse("threads is {}, but may not be negative", threads);
  return cpu_platform(cpu::usable_threads(threads)).device();
}

const std::vector<Device>& devices() {
  static const std::vector<Device> all = [] {
    std::vector<Device> found;
    for (const DeviceKind kind : kGpuKinds) {
      for (const auto& platform : gpus(kind).platforms) found.push_back(platform->device());
    }
    found.push_back(cpu_device());
    return found;
  }();
  return all;
}

const Device& find_device(std::string_view id) {
  for (const DeviceKind kind : kGpuKinds) {
    if (id == "auto" && !gpus(kind).platforms.empty()) return gpus(kind).platforms.front()->device();
  }
  if (id == "cpu" || id == "auto") return cpu_device();
  if (model::names_profile(id)) refuse("{} is a profile, which can predict but not run", excerpt(id));
  std::string_view rest = id;
  const std::string_view kind = take_until(rest, ':');
  const std::optional<int> index = to_integer<int>(rest);
  if ((kind != "cuda" && kind != "hip") || (kind != id && !index))
    refuse("unknown device {}; expected auto, cpu, cuda[:INDEX] or hip[:INDEX]", excerpt(id));
  return gpu_platform(kind == "hip" ? DeviceKind::hip : DeviceKind::cuda, index).device();
}

}  // namespace gemmsmith

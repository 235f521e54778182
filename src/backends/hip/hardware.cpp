#include "backends/hip/hardware.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/hip/runtime.hpp"
#include "gemmsmith/error.hpp"
#include "model/profile.hpp"

namespace gemmsmith::hip {
namespace {

int attribute(int index, Attribute which) {
  int value = 0;
  check(runtime().DeviceGetAttribute(&value, which, index), "reading the GPU's attributes");
  return value;
}

/// The built-in profile of the GPU's kind. `reported` is the runtime's count of multiprocessors.
std::string_view profile_for(const std::string& name, int major, int minor, int reported) {
  // The attributes leave out the last digit of the architecture, but a gfx1200 has at most 16
  // multiprocessors.
  constexpr int kMostOfGfx1200 = 16;
  constexpr int kUnitsOfMi300Chiplet = 38;
  if (major == 9 && minor == 4)
    return reported % kUnitsOfMi300Chiplet == 0 || reported > 80 ? "mi300x" : "mi308x";
  if (major == 9 && minor == 5) return "mi355x";
  if (major == 12 && minor == 0 && reported > kMostOfGfx1200) return "rx9070xt";
  throw Error(fmt::format("{} is a gfx{}{}x, but there are kernels only for {}", name, major, minor,
                          fmt::join(kTargetNames, ", ")));
}

}  // namespace

Device describe_device(int index) {
  std::array<char, 256> name{};
  check(runtime().DeviceGetName(name.data(), name.size() - 1, index), "reading the GPU's name");
  std::size_t memory_bytes = 0;
  check(runtime().DeviceTotalMem(&memory_bytes, index), "reading the size of the GPU's memory");
  const int reported = attribute(index, kMultiprocessors);
  const Device usual = model::load_profile(profile_for(name.data(), attribute(index, kMajor),
                                                       attribute(index, kMinor), reported))
                           .device;

  Device device = usual;
  device.index = index;
  // Some installations lack the table of marketing names.
  device.name = name.front() != '\0' ? name.data() : "AMD " + usual.arch;
  // On RDNA the runtime counts pairs of compute units.
  device.compute_units = target_of(usual) == Target::gfx1201 ? 2 * reported : reported;
  device.chiplets =
      std::max(1, runtime_version().major >= 7 ? attribute(index, kChiplets)
                                               : usual.chiplets * device.compute_units / usual.compute_units);
  device.clock_ghz = 1e-6 * attribute(index, kClockKhz);
  device.l1_bytes = attribute(index, kLdsBytes);
  device.l2_bytes = std::int64_t{attribute(index, kL2Bytes)} * device.chiplets;
  device.memory_bytes = static_cast<std::int64_t>(memory_bytes);
  const double pace = device.compute_units * device.clock_ghz / (usual.compute_units * usual.clock_ghz);
  for (const auto rate :
       {&Device::tflops_f64, &Device::tflops_f32, &Device::tflops_16bit, &Device::tflops_8bit})
    device.*rate *= pace;
  return device;
}

Target target_of(const Device& device) {
  const auto* const name = std::ranges::find(kTargetNames, device.arch);
  if (name == kTargetNames.end()) throw Unsupported("there are no kernels for " + device.arch);
  return static_cast<Target>(name - kTargetNames.begin());
}

}  // namespace gemmsmith::hip

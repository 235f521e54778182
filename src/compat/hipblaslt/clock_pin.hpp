#pragma once

#include <sys/types.h>

#include <memory>
#include <string>
#include <vector>

#include "gemmsmith/device.hpp"

namespace gemmsmith::hipblaslt {

/// Holds AMD GPUs at a steady clock, through rocm-smi. A process of its own releases them when this one has
/// ended, even by SIGKILL. Make it before any thread.
class ClockPin {
 public:
  /// Takes the numbers under which this process sees the GPUs. Throws if one cannot be pinned, after
  /// releasing all.
  explicit ClockPin(const std::vector<int>& gpus);
  ClockPin(const ClockPin&) = delete;
  ClockPin& operator=(const ClockPin&) = delete;
  ~ClockPin() { release(); }

 private:
  void release() const;

  pid_t guardian_ = 0;
  int lifeline_ = -1;  ///< The guardian acts when this pipe closes.
};

/// Pins the clocks of these AMD GPUs, and keeps kernel arguments in device memory as QuickTune does.
std::unique_ptr<ClockPin> pin_clocks(const std::vector<Device>& devices);

/// What a variable such as HIP_VISIBLE_DEVICES lists in the place `gpu`, which is `gpu` if it is not set.
std::string behind_mask(const char* variable, const std::string& gpu);

}  // namespace gemmsmith::hipblaslt

#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "backends/hip/kernels/instances.hpp"
#include "backends/hip/runtime.hpp"

namespace gemmsmith::hip {

/// A kernel on one device.
struct Kernel {
  Handle function;
  int threads;
  int device;

  /// `params` is the struct that the kernel takes. The runtime copies it.
  void launch(std::uint32_t blocks, const void* params, Stream stream) const;
};

/// One device's copy of its code object, which is loaded at first need.
class Module {
 public:
  Module(int device, Target target) : device_(device), target_(target) {}

  [[nodiscard]] int device() const { return device_; }
  [[nodiscard]] Target target() const { return target_; }
  Kernel kernel(const std::string& symbol, int threads = kMostThreads);

 private:
  int device_;
  Target target_;
  std::mutex mutex_;
  Handle module_ = nullptr;
  std::map<std::string, Handle> functions_;
};

}  // namespace gemmsmith::hip

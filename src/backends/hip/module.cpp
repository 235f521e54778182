#include "backends/hip/module.hpp"

#include "backends/hip/code_objects.hpp"

namespace gemmsmith::hip {

void Kernel::launch(std::uint32_t blocks, const void* params, Stream stream) const {
  const DeviceGuard guard(device);
  void* argument = const_cast<void*>(params);
  check(runtime().ModuleLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, &argument, nullptr),
        "launching a kernel");
}

Kernel Module::kernel(const std::string& symbol, int threads) {
  const std::scoped_lock lock(mutex_);
  Handle& function = functions_[symbol];
  if (function == nullptr) {
    const DeviceGuard guard(device_);
    const RelaxedCapture relaxed;
    Handle loaded = module_;
    if (loaded == nullptr) {
      const std::string what =
          std::string("loading the kernels for ") + kTargetNames.at(static_cast<int>(target_));
      check(runtime().ModuleLoadData(&loaded, code_object(target_)), what.c_str());
    }
    module_ = loaded;
    check(runtime().ModuleGetFunction(&function, module_, symbol.c_str()), ("finding " + symbol).c_str());
  }
  return {function, threads, device_};
}

}  // namespace gemmsmith::hip

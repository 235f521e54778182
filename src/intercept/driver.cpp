#include "intercept/driver.hpp"

#include <dlfcn.h>

#include <array>
#include <map>
#include <mutex>

#include "gemmsmith/error.hpp"

namespace gemmsmith::intercept {
namespace {

constexpr int kMultiprocessorCount = 16;
constexpr int kCaptureActive = 1;

template <typename... Parameters>
class DriverFunction {
 public:
  explicit DriverFunction(const char* name) {
    void* const driver = ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (driver != nullptr) function_ = reinterpret_cast<int (*)(Parameters...)>(::dlsym(driver, name));
    if (function_ == nullptr) throw Error(std::string("the process has loaded no CUDA driver with ") + name);
  }

  /// Whether it succeeded.
  bool operator()(Parameters... arguments) const { return function_(arguments...) == 0; }

 private:
  int (*function_)(Parameters...) = nullptr;
};

bool is_primary(void* context, int device) {
  static const DriverFunction<int, unsigned*, int*> get_state("cuDevicePrimaryCtxGetState");
  static const DriverFunction<void**, int> retain("cuDevicePrimaryCtxRetain");
  static const DriverFunction<int> release("cuDevicePrimaryCtxRelease_v2");
  unsigned flags = 0;
  int active = 0;
  void* primary = nullptr;
  // Retaining one that is not active would create it.
  if (!get_state(device, &flags, &active) || active == 0 || !retain(&primary, device)) return false;
  release(device);
  return primary == context;
}

std::optional<Gpu> describe_current(void* context) {
  static const DriverFunction<int*> get_device("cuCtxGetDevice");
  static const DriverFunction<char*, int, int> get_name("cuDeviceGetName");
  static const DriverFunction<int*, int, int> get_attribute("cuDeviceGetAttribute");
  Gpu gpu;
  std::array<char, 256> name{};
  if (!get_device(&gpu.index) || !is_primary(context, gpu.index) ||
      !get_name(name.data(), name.size() - 1, gpu.index) ||
      !get_attribute(&gpu.multiprocessors, kMultiprocessorCount, gpu.index)) {
    return std::nullopt;
  }
  gpu.name = name.data();
  return gpu;
}

}  // namespace

const Gpu* current_gpu() {
  static const DriverFunction<void**> get_context("cuCtxGetCurrent");
  // Never destroyed, since other threads may launch while the process exits.
  static auto* const known = new std::map<void*, std::optional<Gpu>>;
  static std::mutex mutex;
  void* context = nullptr;
  if (!get_context(&context) || context == nullptr) return nullptr;
  const std::scoped_lock lock(mutex);
  auto found = known->find(context);
  if (found == known->end()) found = known->emplace(context, describe_current(context)).first;
  return found->second ? &*found->second : nullptr;
}

bool is_in_green_context(Stream stream) {
  static const DriverFunction<Stream, void**> get_green_context("cuStreamGetGreenCtx");
  void* context = nullptr;
  return get_green_context(stream, &context) && context != nullptr;
}

std::optional<Capture> capture_on(Stream stream) {
  static const DriverFunction<Stream, int*, std::uint64_t*, void**, void*, void*> get_capture(
      "cuStreamGetCaptureInfo_v2");
  int status = 0;
  Capture capture;
  const bool answered = get_capture(stream, &status, &capture.id, &capture.graph, nullptr, nullptr);
  return answered && status == kCaptureActive ? std::optional(capture) : std::nullopt;
}

}  // namespace gemmsmith::intercept

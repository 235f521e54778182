// A stand-in for libamdhip64, for tests only. Memory is the host's, and a launch runs the kernel's source on
// fibers before it returns. It is strict about the current device, captures and the code objects.
#include "backends/hip/runtime.hpp"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>
#include <sstream>
#include <utility>
#include <vector>

#include "fibers.hpp"
#include "hip/stand_in/code_object.hpp"
#include "hip/stand_in/kernels.hpp"
#include "hip/stand_in/matrix_unit.hpp"
#include "hip/stand_in/names.hpp"

namespace gemmsmith::hip::stand_in {
namespace {

enum : Status {
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kInvalidDevice = 101,
  kNoBinaryForGpu = 209,
  kNotFound = 500,
  kLaunchFailure = 719,
  kCaptureUnsupported = 900,
};

constexpr std::size_t kMemoryBytes = 1 << 30;

std::string variable(const char* name, const char* fallback = "") {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : fallback;
}

/// Small by default, so that small problems have several waves of tiles.
struct Gpu {
  std::string arch;
  int multiprocessors;

  [[nodiscard]] bool is_rdna() const { return arch.size() > 6; }
  [[nodiscard]] int lds_bytes() const { return arch == "gfx950" ? 163840 : 65536; }
};

std::vector<Gpu> gpus() {
  std::vector<Gpu> all;
  std::istringstream list(variable(kGpusVariable));
  for (std::string entry; std::getline(list, entry, ',');) {
    const std::size_t slash = entry.find('/');
    const int usual = entry == "gfx1201" ? 17 : 5;
    all.push_back(
        {entry.substr(0, slash), slash != std::string::npos ? std::stoi(entry.substr(slash + 1)) : usual});
  }
  return all;
}

struct Module {
  CodeObject image;
  int device;
};

struct Function {
  const HostKernel* kernel;
  Target target;
  int device;
};

using Graph = std::vector<std::function<Status()>>;
using Event = std::chrono::steady_clock::time_point;

struct Queue {
  int device;
  std::unique_ptr<Graph> capture = nullptr;
  unsigned long long capture_id = 0;
};

std::mutex mutex;
std::list<Module> modules;
std::list<Function> functions;
std::map<void*, std::shared_ptr<void>> pooled;  ///< Allocated in stream order, and not freed yet.
unsigned long long captures = 0;
thread_local int current_device = 0;
thread_local int capture_mode = 0;
thread_local int strict_captures = 0;
thread_local Status last_error = kSuccess;

/// Null for the null stream and the thread's own.
Queue* queue_of(Stream stream) {
  return reinterpret_cast<std::uintptr_t>(stream) > 2 ? static_cast<Queue*>(stream) : nullptr;
}

bool is_capturing(Stream stream) { return queue_of(stream) != nullptr && queue_of(stream)->capture; }
bool may_disturb_capture() { return strict_captures > 0 && capture_mode != kCaptureModeRelaxed; }

Status enqueue(Stream stream, std::function<Status()> work) {
  if (stream == nullptr && strict_captures > 0) return kCaptureUnsupported;
  if (queue_of(stream) != nullptr && queue_of(stream)->device != current_device) return kInvalidDevice;
  if (!is_capturing(stream)) return work();
  queue_of(stream)->capture->push_back(std::move(work));
  return kSuccess;
}

/// LDS starts each block as NaN, and has guard zones.
Status run(const Function& function, unsigned blocks, const void* params) {
  constexpr std::size_t kGuard = 1024;
  alignas(64) static std::array<std::uint8_t, 163840 + 2 * kGuard> memory;
  const HostKernel& kernel = *function.kernel;
  std::uint8_t* const lds = memory.data() + kGuard;
  if (variable(kFaultVariable) == "idle") return kSuccess;
  confuses_lanes = variable(kFaultVariable) == "lanes";
  std::fill_n(memory.data(), kernel.lds_bytes + 2 * kGuard, 0xFF);
  try {
    fibers::run_grid(
        blocks, kernel.threads, wave_size(function.target), [&] { kernel.run(params, lds); },
        [&] { std::fill_n(lds, kernel.lds_bytes, 0xFF); });
  } catch (const std::logic_error&) {
    return kLaunchFailure;
  }
  const auto intact = [&](const std::uint8_t* guard) {
    return std::count(guard, guard + kGuard, 0xFF) == kGuard;
  };
  return intact(memory.data()) && intact(lds + kernel.lds_bytes) ? kSuccess : kLaunchFailure;
}

template <typename Value>
Status give(Value* to, std::type_identity_t<Value> value) {
  *to = value;
  return kSuccess;
}

template <typename Object>
Status destroy(Handle handle) {
  delete static_cast<Object*>(handle);
  return kSuccess;
}

int major_version() { return std::stoi(variable(kVersionVariable, "7")); }

Status DeviceGetAttribute(int* value, int attribute, int device) {
  const Gpu gpu = gpus().at(device);
  switch (attribute) {
    case kClockKhz: return give(value, 2'100'000);
    case kL2Bytes: return give(value, 4 << 20);
    case kMajor: return give(value, std::stoi(gpu.arch.substr(3, gpu.arch.size() - 5)));
    case kMinor: return give(value, gpu.arch[gpu.arch.size() - 2] - '0');
    case kMultiprocessors: return give(value, gpu.multiprocessors);
    case kLdsBytes: return give(value, gpu.lds_bytes());
    case kChiplets: return major_version() >= 7 ? give(value, gpu.is_rdna() ? 1 : 3) : kInvalidValue;
    default: return kInvalidValue;
  }
}

Status DeviceGetName(char* name, int length, int device) {
  std::snprintf(name, length, "%s%s", kEmulatedName, gpus().at(device).arch.c_str());
  return kSuccess;
}

Status RuntimeGetVersion(int* version) { return give(version, major_version() * 10'000'000 + 100'000); }
Status GetDeviceCount(int* count) {
  return (*count = static_cast<int>(gpus().size())) > 0 ? kSuccess : kNoDevice;
}
Status GetDevice(int* device) { return give(device, current_device); }
Status SetDevice(int device) {
  return device < std::ssize(gpus()) ? give(&current_device, device) : kInvalidDevice;
}
Status DeviceSynchronize() { return strict_captures > 0 ? kCaptureUnsupported : kSuccess; }

Status DeviceTotalMem(std::size_t* bytes, int /*device*/) { return give(bytes, kMemoryBytes); }
/// Each block of the pool counts as one byte, which is enough to see a leak.
Status MemGetInfo(std::size_t* free, std::size_t* total) {
  return give(free, (*total = kMemoryBytes) - pooled.size());
}

Status Malloc(void** data, std::size_t bytes) {
  if (may_disturb_capture()) return kCaptureUnsupported;
  if (bytes > kMemoryBytes || posix_memalign(data, 256, bytes) != 0) return kOutOfMemory;
  std::memset(*data, 0xAB, std::min<std::size_t>(bytes, 1 << 20));
  return kSuccess;
}

Status Free(void* data) {
  std::free(data);
  return DeviceSynchronize();
}

/// A graph owns the memory, and finds no earlier content in it.
Status MallocAsync(void** data, std::size_t bytes, Stream stream) {
  if (bytes > kMemoryBytes || posix_memalign(data, 256, bytes) != 0) return kOutOfMemory;
  const std::shared_ptr<void> memory(*data, std::free);
  pooled[*data] = memory;
  return enqueue(stream, [=] {
    std::memset(memory.get(), 0xAB, std::min<std::size_t>(bytes, 1 << 20));
    return kSuccess;
  });
}

Status FreeAsync(void* data, Stream /*stream*/) { return pooled.erase(data) == 1 ? kSuccess : kInvalidValue; }

Status MemcpyAsync(void* to, const void* from, std::size_t bytes, int kind, Stream stream) {
  if (kind != kMemcpyDefault) return kInvalidValue;
  return enqueue(stream, [=] {
    std::memcpy(to, from, bytes);
    return kSuccess;
  });
}

Status MemsetAsync(void* to, int value, std::size_t bytes, Stream stream) {
  return enqueue(stream, [=] {
    std::memset(to, value, bytes);
    return kSuccess;
  });
}

Status ModuleLoadData(Handle* module, const void* image) {
  if (may_disturb_capture()) return kCaptureUnsupported;
  if (CodeObject(image).arch() != gpus().at(current_device).arch) return kNoBinaryForGpu;
  return give(module, &modules.emplace_back(Module{CodeObject(image), current_device}));
}

/// The host's compiler and the device's must agree on the size of the arguments.
Status ModuleGetFunction(Handle* function, Handle handle, const char* symbol) {
  const Module& module = *static_cast<Module*>(handle);
  const auto target =
      static_cast<Target>(std::ranges::find(kTargetNames, module.image.arch()) - kTargetNames.begin());
  const Descriptor* const real = module.image.find(symbol);
  const HostKernel* const kernel = find_kernel(target, symbol);
  if (real == nullptr || kernel == nullptr) return kNotFound;
  if (real->params_bytes != kernel->params_bytes ||
      (real->lds_bytes != 0 && real->lds_bytes != kernel->lds_bytes))
    return kInvalidValue;
  return give(function, &functions.emplace_back(Function{kernel, target, module.device}));
}

Status ModuleLaunchKernel(Handle handle, unsigned blocks, unsigned grid_y, unsigned grid_z, unsigned threads,
                          unsigned block_y, unsigned block_z, unsigned more_lds, Stream stream,
                          void** arguments, void** extra) {
  const Function& function = *static_cast<Function*>(handle);
  if (function.device != current_device) return kInvalidDevice;
  if (blocks == 0 || std::uint64_t{blocks} * threads > UINT32_MAX ||
      grid_y * grid_z * block_y * block_z != 1 || std::cmp_not_equal(threads, function.kernel->threads) ||
      more_lds != 0 || extra != nullptr)
    return kInvalidValue;
  const auto* const first = static_cast<const std::byte*>(arguments[0]);
  return enqueue(stream,
                 [&function, blocks, params = std::vector(first, first + function.kernel->params_bytes)] {
                   return run(function, blocks, params.data());
                 });
}

Status StreamCreateWithFlags(Stream* stream, unsigned /*flags*/) {
  return give(stream, new Queue{current_device});
}
Status StreamDestroy(Stream stream) { return destroy<Queue>(stream); }
Status StreamSynchronize(Stream stream) {
  return is_capturing(stream) || may_disturb_capture() ? kCaptureUnsupported : kSuccess;
}
Status ThreadExchangeStreamCaptureMode(int* mode) { return give(mode, std::exchange(capture_mode, *mode)); }

Status StreamBeginCapture(Stream stream, int mode) {
  if (queue_of(stream) == nullptr || is_capturing(stream)) return kCaptureUnsupported;
  *queue_of(stream) = {queue_of(stream)->device, std::make_unique<Graph>(), ++captures};
  strict_captures = mode != kCaptureModeRelaxed ? 1 : 0;
  return kSuccess;
}

Status StreamGetCaptureInfo(Stream stream, int* status, unsigned long long* id) {
  if (is_capturing(stream)) *id = queue_of(stream)->capture_id;
  return give(status, is_capturing(stream) ? kCaptureActive : 0);
}

Status StreamEndCapture(Stream stream, Handle* graph) {
  strict_captures = 0;
  return is_capturing(stream) ? give(graph, queue_of(stream)->capture.release()) : kInvalidValue;
}

Status GraphInstantiateWithFlags(Handle* executable, Handle graph, unsigned long long /*flags*/) {
  return give(executable, new Graph(*static_cast<Graph*>(graph)));
}

Status GraphLaunch(Handle executable, Stream stream) {
  for (const auto& work : *static_cast<Graph*>(executable)) {
    if (const Status status = enqueue(stream, work)) return status;
  }
  return kSuccess;
}

Status GraphDestroy(Handle graph) { return destroy<Graph>(graph); }
Status GraphExecDestroy(Handle executable) { return destroy<Graph>(executable); }

Status EventCreate(Handle* event) { return give(event, new Event); }
Status EventDestroy(Handle event) { return destroy<Event>(event); }
Status EventRecord(Handle event, Stream /*stream*/) {
  return give(static_cast<Event*>(event), Event::clock::now());
}
Status EventSynchronize(Handle /*event*/) { return kSuccess; }

Status EventElapsedTime(float* milliseconds, Handle start, Handle stop) {
  const auto elapsed = *static_cast<Event*>(stop) - *static_cast<Event*>(start);
  return give(milliseconds, std::chrono::duration<float, std::milli>(elapsed).count());
}

Status GetLastError() { return std::exchange(last_error, kSuccess); }

const char* GetErrorString(Status status) {
  thread_local std::string text;
  return (text = "status " + std::to_string(status)).c_str();
}

/// One call runs at a time. It fails if a test asks for that, and a failure stays as the thread's last error.
template <auto kFunction, typename Result, typename... Arguments>
Result call(const char* name, Arguments... arguments) {
  const std::scoped_lock lock(mutex);
  if constexpr (std::is_same_v<Result, Status> && sizeof...(Arguments) > 0) {
    const Status status = variable(kFaultVariable) == name ? kLaunchFailure : kFunction(arguments...);
    if (status != kSuccess) last_error = status;
    return status;
  } else {
    return kFunction(arguments...);
  }
}

template <auto kFunction, const char* kName, typename Result, typename... Arguments>
auto exported(Result (* /*declared*/)(Arguments...)) {
  return +[](Arguments... arguments) { return call<kFunction, Result>(kName, arguments...); };
}

}  // namespace

// Each symbol is resolved to its wrapper when it is looked up.
#define GEMMSMITH_EXPORT(name, ...)                                                         \
  constexpr char k##name##Symbol[] = "hip" #name;                                           \
  using name##Type = __VA_ARGS__;                                                           \
  extern "C" name##Type* resolve_##name() { return exported<name, k##name##Symbol>(name); } \
  extern "C" __attribute__((visibility("default"), ifunc("resolve_" #name))) name##Type hip##name;
GEMMSMITH_HIP_FUNCTIONS(GEMMSMITH_EXPORT)

}  // namespace gemmsmith::hip::stand_in

#include "backends/hip/runtime.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "gemmsmith/error.hpp"

namespace gemmsmith::hip {
namespace {

/// A second copy beside the program's own would know none of its memory and streams.
void* open_shared_object() {
  constexpr std::array kNames = {"libamdhip64.so.7", "libamdhip64.so.6"};
  for (const char* name : kNames) {
    if (void* loaded = dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) return loaded;
  }
  const char* const rocm = std::getenv("ROCM_PATH");
  for (const std::string& folder :
       {std::string(), (rocm != nullptr ? rocm : "/opt/rocm") + std::string("/lib/")}) {
    for (const char* name : kNames) {
      if (void* opened = dlopen((folder + name).c_str(), RTLD_LAZY)) return opened;
    }
  }
  throw Error("the HIP runtime (libamdhip64.so.7 or .6) was not found; if ROCm is installed, set ROCM_PATH");
}

Runtime load() {
  void* const object = open_shared_object();
  Runtime functions;
  const auto find = [&]<typename Function>(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(dlsym(object, symbol));
    if (function == nullptr) throw Error(std::string("the HIP runtime lacks ") + symbol);
  };
#define GEMMSMITH_FIND(name, ...) find(functions.name, "hip" #name);
  GEMMSMITH_HIP_FUNCTIONS(GEMMSMITH_FIND)
#undef GEMMSMITH_FIND
  return functions;
}

}  // namespace

const Runtime& runtime() {
  static const Runtime functions = load();
  return functions;
}

void check(Status status, const char* what) {
  if (status == kSuccess) return;
  // Otherwise the program's next check would take the error for its own.
  runtime().GetLastError();
  throw Error(std::string("HIP, ") + what + ": " + runtime().GetErrorString(status));
}

Version runtime_version() {
  int version = 0;
  check(runtime().RuntimeGetVersion(&version), "asking for its version");
  return {version / 10'000'000, version / 100'000 % 100};
}

DeviceGuard::DeviceGuard(int index) : index_(index) {
  check(runtime().GetDevice(&previous_), "asking for the current GPU");
  if (previous_ != index_) check(runtime().SetDevice(index_), "choosing the GPU");
}

DeviceGuard::~DeviceGuard() {
  if (previous_ != index_) runtime().SetDevice(previous_);
}

Owned make_stream(unsigned flags) {
  Stream stream = nullptr;
  check(runtime().StreamCreateWithFlags(&stream, flags), "creating a stream");
  return {stream, runtime().StreamDestroy};
}

Owned allocate(std::size_t bytes) {
  void* data = nullptr;
  check(runtime().Malloc(&data, std::max<std::size_t>(bytes, 1)),
        ("allocating " + std::to_string(bytes) + " bytes").c_str());
  return {data, runtime().Free};
}

void copy(void* to, const void* from, std::size_t bytes, Stream stream) {
  if (bytes == 0) return;
  check(runtime().MemcpyAsync(to, from, bytes, kMemcpyDefault, stream), "copying memory");
  check(runtime().StreamSynchronize(stream), "copying memory");
}

void fill(void* to, std::byte value, std::size_t bytes, Stream stream) {
  if (bytes == 0) return;
  check(runtime().MemsetAsync(to, static_cast<int>(value), bytes, stream), "filling memory");
  check(runtime().StreamSynchronize(stream), "filling memory");
}

}  // namespace gemmsmith::hip

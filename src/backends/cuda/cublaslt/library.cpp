#include "backends/cuda/cublaslt/library.hpp"

#include <dlfcn.h>

#include <array>
#include <string>

#include "gemmsmith/error.hpp"

namespace gemmsmith::cublaslt {
namespace {

void* open_shared_object() {
  constexpr std::array kNames = {"libcublasLt.so.13", "libcublasLt.so.12"};
  for (const char* name : kNames) {
    if (void* loaded = dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) return loaded;
  }
  for (const char* name : kNames) {
    for (const std::string folder : {"", GEMMSMITH_TOOLKIT_LIB "/", "/usr/local/cuda/lib64/"}) {
      if (void* opened = dlopen((folder + name).c_str(), RTLD_LAZY)) return opened;
    }
  }
  return nullptr;
}

/// All null unless every function is there.
Library load() {
  void* const object = open_shared_object();
  if (object == nullptr) return {};
  Library functions;
  bool complete = true;
  const auto find = [&]<typename Function>(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(dlsym(object, symbol));
    complete = complete && function != nullptr;
  };
#define GEMMSMITH_FIND(name) find(functions.name, "cublasLt" #name);
  GEMMSMITH_CUBLASLT_FUNCTIONS(GEMMSMITH_FIND)
#undef GEMMSMITH_FIND
  return complete ? functions : Library{};
}

}  // namespace

const Library& library() {
  static const Library functions = load();
  return functions;
}

bool library_is_present() { return library().Matmul != nullptr; }

void check(cublasStatus_t status, const char* what) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string message = std::string("cuBLASLt, ") + what + ": " + library().GetStatusString(status);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE ||
      status == CUBLAS_STATUS_ARCH_MISMATCH) {
    throw Unsupported(message);
  }
  throw Error(message);
}

}  // namespace gemmsmith::cublaslt

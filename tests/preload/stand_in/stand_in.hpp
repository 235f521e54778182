// Stand-ins for NVIDIA's libraries, on host memory. They compute nothing, and print the products that reach
// them: so a right result was computed by gemmsmith, and a printed call shows what was passed on.
#pragma once

#include <dlfcn.h>

#include <cstdio>
#include <cstring>
#include <string>
#include <type_traits>

struct CUgraph_st {
  unsigned long long capture;
};

struct CUstream_st {
  CUgraph_st* recording = nullptr;
};

namespace {

/// Addresses differ from run to run, so a pointer is shown by the first bytes behind it.
template <typename Value>
std::string shown(Value value) {
  if constexpr (std::is_pointer_v<Value>) {
    unsigned start = 0;
    if (value != nullptr) std::memcpy(&start, value, sizeof start);
    return "*" + std::to_string(start);
  } else {
    return std::to_string(static_cast<long long>(value));
  }
}

template <typename... Values>
void print_call(const char* name, Values... values) {
  static const char kHere = 0;
  Dl_info library{};
  ::dladdr(&kHere, &library);
  const std::string arguments = ((" " + shown(values)) + ...);
  std::printf("vendor %s %s%s\n", std::strrchr(library.dli_fname, '/') + 1, name, arguments.c_str());
}

}  // namespace

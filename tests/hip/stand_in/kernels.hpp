#pragma once

#include <cstddef>
#include <string_view>

#include "backends/hip/kernels/instances.hpp"

namespace gemmsmith::hip::stand_in {

/// A kernel's source, compiled for the host.
struct HostKernel {
  std::string_view symbol;
  int threads;
  std::size_t lds_bytes;
  std::size_t params_bytes;
  /// As the thread that `fibers` names.
  void (*run)(const void* params, void* lds);
};

/// Null if there is none.
const HostKernel* find_kernel(Target target, std::string_view symbol);

}  // namespace gemmsmith::hip::stand_in

// Host side: the driver is reached through the runtime, so nothing links it.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <string>

#include "gemmsmith/error.hpp"

namespace gemmsmith::stages {

/// With the signature that it had in that version of CUDA.
template <typename Function>
Function* driver_function(const char* name, unsigned version = 12000) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, version, cudaEnableDefault, nullptr);
  if (function == nullptr) throw Error(std::string("the CUDA driver has no ") + name);
  return reinterpret_cast<Function*>(function);
}

}  // namespace gemmsmith::stages

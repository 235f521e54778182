// Dependent launch for kernels that have nothing to do ahead of the wait. Before sm_90 they launch plainly.
#pragma once

#include <cstdint>

#include "backends/cuda/common/runtime.hpp"
#include "gemmsmith/error.hpp"
#include "gemmsmith/stages/common/portable.hpp"
#include "gemmsmith/stages/cuda/dependent_launch.cuh"

namespace gemmsmith::cuda {

/// The first statement of every kernel that `launch_overlapped` starts.
GEMMSMITH_DEVICE void admit_next_and_await_previous() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

template <typename... Arguments>
void launch_overlapped(void (*kernel)(Arguments...), dim3 grid, int threads, cudaStream_t stream,
                       std::type_identity_t<Arguments>... arguments) {
  int device = 0;
  int major = 0;
  check(cudaGetDevice(&device), "asking for the current GPU");
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device),
        "asking for the GPU's kind");
  cudaLaunchAttribute overlap = stages::dependent_launch();
  const cudaLaunchConfig_t config{grid, dim3(threads), 0, stream, &overlap, major >= 9 ? 1U : 0U};
  check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

template <typename... Arguments>
void launch_overlapped(void (*kernel)(Arguments...), std::int64_t blocks, int threads, cudaStream_t stream,
                       std::type_identity_t<Arguments>... arguments) {
  if (blocks > INT32_MAX) throw Unsupported("the operand needs more blocks than a CUDA grid holds");
  if (blocks != 0) launch_overlapped(kernel, dim3(blocks), threads, stream, arguments...);
}

}  // namespace gemmsmith::cuda

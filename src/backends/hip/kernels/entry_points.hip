// Turns the kernels, which are plain C++, into one code object. It needs no header or library of ROCm.
#include <stdlib.h>

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))

// The device's own overloads of the C functions that the stages call. They must precede <cmath> and
// <cstring>.
static __device__ double exp(double x);
static __device__ float erfcf(float x);
static __device__ double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
static __device__ double rint(double x) { return __builtin_rint(x); }
static __device__ void* memcpy(void* to, const void* from, size_t bytes) {
  return __builtin_memcpy(to, from, bytes);
}

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

// A call would need a stack, which lies in slow memory.
#pragma clang force_cuda_host_device begin
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)
#include "backends/hip/kernels/exponential.hpp"
#include "backends/hip/kernels/gemm.hpp"
#include "backends/hip/kernels/passes.hpp"
#include "backends/hip/kernels/small.hpp"
#pragma clang attribute pop
#pragma clang force_cuda_host_device end

static __device__ double exp(double x) { return gemmsmith::hip::exponential(x); }
static __device__ float erfcf(float x) { return gemmsmith::hip::complementary_error(x); }

namespace gemmsmith::hip {

#define GEMMSMITH_ENTRY(symbol, Kernel)                                                                    \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(Kernel::kThreads, Kernel::kThreads))) void \
  symbol(Kernel::Params) {                                                                                 \
    __attribute__((shared, aligned(32))) Chunk lds[Kernel::kLdsBytes / kChunkBytes];                       \
    Kernel::run(*(const Kernel::Params*)__builtin_amdgcn_kernarg_segment_ptr(), lds);                      \
  }

#define GEMMSMITH_GEMM_ENTRY(arithmetic, m, n)                                \
  using Gemm_##arithmetic##_##m##x##n =                                       \
      Gemm<Target::GEMMSMITH_TARGET, Instance{Arithmetic::arithmetic, m, n}>; \
  GEMMSMITH_ENTRY(gemm_##arithmetic##_##m##x##n, Gemm_##arithmetic##_##m##x##n)

GEMMSMITH_HIP_INSTANCES(GEMMSMITH_GEMM_ENTRY)
GEMMSMITH_HIP_SMALL_KERNELS(GEMMSMITH_ENTRY)
GEMMSMITH_HIP_PASSES(GEMMSMITH_ENTRY)

}  // namespace gemmsmith::hip

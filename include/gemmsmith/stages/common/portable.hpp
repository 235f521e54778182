#pragma once

// The `.hpp` stages are plain functions that compile for the host and the device; `.cuh` ones are CUDA only.
#ifdef __CUDACC__
#define GEMMSMITH_HD __host__ __device__ __forceinline__
#define GEMMSMITH_DEVICE __device__ __forceinline__
#else
#define GEMMSMITH_HD inline
#endif

namespace gemmsmith::stages {

template <typename Int>
GEMMSMITH_HD constexpr Int ceil_div(Int value, Int divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename Int>
GEMMSMITH_HD constexpr Int round_up(Int value, Int multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace gemmsmith::stages

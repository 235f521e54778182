// Enough of CUDA's execution model to compile a kernel as C++ and run it on the host. It checks addressing
// and barriers, and says nothing of the hardware's rounding or memory order.
#pragma once

#include <cstdint>
#include <functional>

#include "fibers.hpp"

#define GEMMSMITH_DEVICE inline
#define __device__
#define __noinline__
#define __shared__ static

inline const gemmsmith::fibers::Index& threadIdx = gemmsmith::fibers::thread;
inline const gemmsmith::fibers::Index& blockIdx = gemmsmith::fibers::block;
inline gemmsmith::fibers::Index blockDim;

inline void __syncwarp() { gemmsmith::fibers::wave_barrier(); }
inline int __syncthreads_or(int predicate) {
  return gemmsmith::fibers::block_barrier(predicate != 0) ? 1 : 0;
}
inline void __syncthreads() { __syncthreads_or(0); }
inline void __threadfence() {}

template <typename Value>
Value __ldcg(const Value* address) {
  return *address;
}

inline std::uint32_t atomicInc(std::uint32_t* counter, std::uint32_t limit) {
  const std::uint32_t old = *counter;
  *counter = old >= limit ? 0 : old + 1;
  return old;
}

namespace gemmsmith::simt {

inline constexpr int kWarpSize = 32;

void run_grid(std::int64_t blocks, int threads, const std::function<void()>& kernel);

/// Every lane's `value`. With two buffers in turn, one barrier is enough.
template <typename Value>
const Value* share_with_warp(const Value& value) {
  static Value buffers[2][kWarpSize];
  static bool turns[kWarpSize];
  const unsigned lane = threadIdx.x % kWarpSize;
  turns[lane] = !turns[lane];
  Value* const shared = buffers[turns[lane] ? 1 : 0];
  shared[lane] = value;
  __syncwarp();
  return shared;
}

}  // namespace gemmsmith::simt

inline std::uint32_t __shfl_xor_sync(unsigned /*mask*/, std::uint32_t value, int distance) {
  return gemmsmith::simt::share_with_warp(value)[(threadIdx.x ^ distance) % gemmsmith::simt::kWarpSize];
}

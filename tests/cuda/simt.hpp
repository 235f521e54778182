// Enough of CUDA's execution model to compile a kernel as C++ and run it on the host. It checks addressing
// and barriers, and says nothing of the hardware's rounding or memory order.
#pragma once

#include <cstdint>
#include <functional>

#define GEMMSMITH_DEVICE inline
#define __device__
#define __noinline__
#define __shared__ static

struct GridIndex {
  unsigned x = 0;
};

inline GridIndex threadIdx;
inline GridIndex blockIdx;
inline GridIndex blockDim;

void __syncwarp();
int __syncthreads_or(int predicate);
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
inline constexpr int kMostThreads = 256;

/// Blocks run one at a time, odd ones first. Each warp runs as far ahead of the next as the barriers let it.
void run_grid(std::int64_t blocks, int threads, const std::function<void()>& kernel);

}  // namespace gemmsmith::simt

// The sum of a row's squares, in an order that only K decides: within an octet, among 32 octets, along every
// 32nd such run, and among those 32 strands. So a row's bits depend on neither its block's size nor its
// layout.
#pragma once

#include "backends/cuda/elementwise/octet.cuh"

namespace gemmsmith::cuda {

inline constexpr int kWarp = 32;

GEMMSMITH_DEVICE float sum_in_warp(float value) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

/// Each lane of the warp brings one octet of the run.
GEMMSMITH_DEVICE float squares_of_run(const Floats& values) {
  float squares = 0;
#pragma unroll
  for (const float value : values) squares = fmaf(value, value, squares);
  return sum_in_warp(squares);
}

}  // namespace gemmsmith::cuda

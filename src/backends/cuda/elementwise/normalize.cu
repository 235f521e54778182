// The norm of rows that the quick kernel does not take: any length, layout and alignment.
#include <algorithm>

#include "backends/cuda/common/overlap.cuh"
#include "backends/cuda/elementwise/normalize.hpp"
#include "backends/cuda/elementwise/rows.hpp"
#include "backends/cuda/elementwise/squares.cuh"

namespace gemmsmith::cuda {
namespace {

/// Each warp adds up one strand of squares.
constexpr int kThreads = kWarp * kWarp;

__global__ void __launch_bounds__(kThreads) normalize_rows(const __grid_constant__ Normalizer normalizer) {
  __shared__ float strands[kWarp];
  const std::int64_t k = normalizer.out.columns;
  const int lane = threadIdx.x % kWarp;
  admit_next_and_await_previous();
  for (std::int64_t row = blockIdx.x; row < normalizer.out.rows; row += gridDim.x) {
    float strand = 0;
    for (std::int64_t run = (threadIdx.x - lane) * kOctet; run < k; run += kThreads * kOctet) {
      Floats values;
#pragma unroll
      for (int i = 0; i < kOctet; ++i) {
        const std::int64_t column = run + lane * kOctet + i;
        values[i] = column < k ? normalizer.gather(row, column) : 0;
      }
      strand += squares_of_run(values);
    }
    if (lane == 0) strands[threadIdx.x / kWarp] = strand;
    __syncthreads();
    const float factor = normalizer.factor(sum_in_warp(strands[lane]));
    for (std::int64_t column = threadIdx.x; column < k; column += kThreads)
      normalizer.finish(row, column, factor);
    __syncthreads();
  }
}

}  // namespace

void normalize(const Normalizer& normalizer, cudaStream_t stream) {
  constexpr std::int64_t kLargestGrid = 8192;
  if (takes_rows(&normalizer, nullptr)) return launch_rows(&normalizer, nullptr, stream);
  launch_overlapped(normalize_rows, std::min(normalizer.out.rows, kLargestGrid), kThreads, stream,
                    normalizer);
}

}  // namespace gemmsmith::cuda

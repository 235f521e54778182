// The quantiser for what the quick kernel does not take. A team of threads takes each block of the quantiser:
// part of a warp, a warp, or for whole lines a thread block.
#include <algorithm>

#include "backends/cuda/elementwise/quantize.hpp"
#include "backends/cuda/elementwise/rows.hpp"

namespace gemmsmith::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWarp = 32;

/// Every thread of the thread block must call it.
GEMMSMITH_DEVICE std::uint32_t largest_of_team(std::uint32_t largest, int team) {
  for (int distance = min(team, kWarp) / 2; distance > 0; distance /= 2) {
    largest = max(largest, __shfl_xor_sync(~0U, largest, distance));
  }
  if (team <= kWarp) return largest;
  __shared__ std::uint32_t of_warp[kThreads / kWarp];
  if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = largest;
  __syncthreads();
  for (const std::uint32_t other : of_warp) largest = max(largest, other);
  __syncthreads();
  return largest;
}

/// Calls `visit` equally often in every thread of a thread block, so some parts lie past the last block.
template <typename Visit>
GEMMSMITH_DEVICE void for_each_part(std::int64_t blocks, int team, const Visit& visit) {
  const std::int64_t teams = kThreads / team;
  const int thread = static_cast<int>(threadIdx.x);
  for (std::int64_t first = blockIdx.x * teams; first < blocks; first += gridDim.x * teams) {
    visit(Quantizer::Part{first + thread / team, thread % team, team});
  }
}

/// The tensor's scale holds the largest magnitude until `finish_tensor_scale`, so no workspace is needed.
__global__ void __launch_bounds__(kThreads, 1)
    find_largest(const Quantizer quantizer, std::int64_t blocks, int team) {
  std::uint32_t largest = 0;
  for_each_part(blocks, team, [&](const Quantizer::Part& part) {
    if (part.block < blocks) largest = max(largest, quantizer.largest_in(part));
  });
  largest = largest_of_team(largest, kThreads);
  if (threadIdx.x == 0) atomicMax(reinterpret_cast<std::uint32_t*>(quantizer.tensor_scale), largest);
}

__global__ void finish_tensor_scale(const Quantizer quantizer) {
  *quantizer.tensor_scale = quantizer.tensor_scale_for(__float_as_uint(*quantizer.tensor_scale));
}

__global__ void __launch_bounds__(kThreads, 1)
    encode_blocks(const Quantizer quantizer, std::int64_t blocks, int team) {
  for_each_part(blocks, team, [&](const Quantizer::Part& part) {
    const bool inside = part.block < blocks;
    std::uint32_t largest = 0;
    if (quantizer.kind != Scaling::tensor)
      largest = largest_of_team(inside ? quantizer.largest_in(part) : 0, team);
    if (inside) quantizer.encode(part, largest);
  });
}

}  // namespace

void quantize(const Quantizer& quantizer, cudaStream_t stream) {
  constexpr std::int64_t kLargestGrid = 8192;
  if (takes_rows(nullptr, &quantizer)) return launch_rows(nullptr, &quantizer, stream);
  // Eight elements of a line for each thread repay the work of finding its block and the scale.
  const int team = varies_along_k(quantizer.kind) ? scale_block_k(quantizer.kind) / 8 : kThreads;
  const std::int64_t blocks = quantizer.blocks();
  const auto grid = static_cast<unsigned>(
      std::clamp<std::int64_t>(stages::ceil_div<std::int64_t>(blocks, kThreads / team), 1, kLargestGrid));
  if (quantizer.measures_tensor()) {
    check(cudaMemsetAsync(quantizer.tensor_scale, 0, sizeof(float), stream), "quantising");
    find_largest<<<grid, kThreads, 0, stream>>>(quantizer, blocks, team);
    finish_tensor_scale<<<1, 1, 0, stream>>>(quantizer);
  }
  encode_blocks<<<grid, kThreads, 0, stream>>>(quantizer, blocks, team);
  check(cudaGetLastError(), "quantising");
}

}  // namespace gemmsmith::cuda

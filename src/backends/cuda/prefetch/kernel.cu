#include "backends/cuda/common/runtime.hpp"
#include "backends/cuda/prefetch/kernel.hpp"
#include "gemmsmith/stages/ptx/control.cuh"
#include "gemmsmith/stages/ptx/memory.cuh"
#include "gemmsmith/stages/sm90/params.hpp"

namespace gemmsmith::cuda::prefetch {
namespace {

constexpr std::uint32_t kWarpsABlock = 4;

/// It keeps a pace, since a burst would fill the memory's queues and stall the kernels beside it.
__global__ void prefetch_weights(const char* weights, Pattern pattern) {
  const std::uint32_t warp = blockIdx.x * kWarpsABlock + threadIdx.x / 32;
  const auto now = [] { return static_cast<std::uint32_t>(clock()); };
  const std::uint32_t start = now();
  std::uint32_t due = 0;
  for (std::uint32_t chunk = warp; chunk < pattern.chunks; chunk += kWarps, due += pattern.cycles_a_turn) {
    while (now() - start < due) {
    }
    __syncwarp();
    if (stages::ptx::elect_one())
      stages::ptx::prefetch_bytes(weights + chunk * pattern.stride, kChunkBytes, stages::kEvictNormal);
  }
}

}  // namespace

cudaGraphNode_t add_node(cudaGraph_t graph, std::span<const cudaGraphNode_t> after, const void* weights,
                         Pattern pattern) {
  void* arguments[] = {&weights, &pattern};
  const cudaKernelNodeParams params{.func = reinterpret_cast<void*>(prefetch_weights),
                                    .gridDim = dim3(kWarps / kWarpsABlock),
                                    .blockDim = dim3(32 * kWarpsABlock),
                                    .kernelParams = arguments};
  cudaGraphNode_t node = nullptr;
  check(cudaGraphAddKernelNode(&node, graph, after.data(), after.size(), &params),
        "adding a prefetch to a graph");
  return node;
}

}  // namespace gemmsmith::cuda::prefetch

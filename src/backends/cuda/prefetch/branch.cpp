#include "backends/cuda/prefetch/branch.hpp"

#include <vector>

#include "backends/cuda/common/runtime.hpp"
#include "backends/cuda/prefetch/kernel.hpp"

namespace gemmsmith::cuda::prefetch {
namespace {

/// The light kernels at the end of a graph.
struct Lull {
  CUgraphNode after = nullptr;
  int kernels = 0;
};

/// A light kernel waits for latency alone. One with much shared memory (attention, a collective) or more than
/// a wave of threads needs the bandwidth itself, and would push the weights out of L2 again.
Lull find_lull(CUgraphNode tail, const Device& device) {
  constexpr int kMostKernels = 12;  // Time enough to fill the cache.
  constexpr std::uint64_t kMostSharedBytes = 16'384;
  const std::uint64_t wave = std::uint64_t{2048} * device.compute_units;
  Lull lull{.after = tail};
  while (lull.kernels < kMostKernels) {
    const auto kernel = stages::as_ordinary_kernel(lull.after);
    if (!kernel || kernel->shared_bytes > kMostSharedBytes || kernel->threads > wave) break;
    lull = {kernel->before, lull.kernels + 1};
  }
  return lull;
}

/// Nothing waits for a prefetch, so it might run after a node of the graph has freed the weights. No node can
/// free memory from `cudaMalloc`, which alone can be shared in the old way, or memory that the program
/// mapped.
bool outlives_graph(const void* weights) {
  using stages::graph_function;
  static const auto attribute_of = graph_function<PFN_cuPointerGetAttribute_v4000>("cuPointerGetAttribute");
  static const auto retain =
      graph_function<PFN_cuMemRetainAllocationHandle_v11000>("cuMemRetainAllocationHandle");
  static const auto release = graph_function<PFN_cuMemRelease_v10020>("cuMemRelease");
  int is_from_malloc = 0;
  if (attribute_of(&is_from_malloc, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                   reinterpret_cast<CUdeviceptr>(weights)) != CUDA_SUCCESS)
    return false;
  if (is_from_malloc != 0) return true;
  const RelaxedCapture relaxed;
  CUmemGenericAllocationHandle mapped = 0;
  return retain(&mapped, const_cast<void*>(weights)) == CUDA_SUCCESS && release(mapped) == CUDA_SUCCESS;
}

/// A graph's prefetches form one chain, which costs the driver less than many loose ends.
void extend_branch(const stages::Capture& capture, CUgraphNode fork, const void* weights,
                   const Pattern& pattern) {
  thread_local stages::Capture branch;
  std::vector<CUgraphNode> after = {fork};
  if (branch.tail != nullptr && branch.id == capture.id) after.push_back(branch.tail);
  branch = {capture.graph, capture.id, add_node(capture.graph, after, weights, pattern)};
}

}  // namespace

void add_branch(const stages::Capture& capture, const Problem& problem, const Device& device,
                const void* weights) {
  if (!suits(problem, device)) return;
  const Lull lull = find_lull(capture.tail, device);
  const Pattern pattern = plan_pattern(problem, device, lull.kernels);
  if (pattern.chunks != 0 && outlives_graph(weights)) extend_branch(capture, lull.after, weights, pattern);
}

}  // namespace gemmsmith::cuda::prefetch

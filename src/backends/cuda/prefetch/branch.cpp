#include "backends/cuda/prefetch/branch.hpp"

#include <utility>
#include <vector>

#include "backends/cuda/common/runtime.hpp"
#include "backends/cuda/prefetch/kernel.hpp"
#include "gemmsmith/stages/cuda/capture.cuh"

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

class PrefetchingLauncher final : public Launcher {
 public:
  PrefetchingLauncher(const Problem& problem, Device device, std::unique_ptr<const Launcher> inner)
      : problem_(problem), device_(std::move(device)), inner_(std::move(inner)) {}

  [[nodiscard]] std::size_t workspace_bytes() const override { return inner_->workspace_bytes(); }
  [[nodiscard]] bool uses_counters() const override { return inner_->uses_counters(); }

  void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
              Stream stream) const override {
    const stages::Capture capture = stages::capture_of(native(stream));
    if (capture.tail != nullptr) {
      const DeviceGuard guard(device_.index);
      const Lull lull = find_lull(capture.tail, device_);
      const Pattern pattern = plan_pattern(problem_, device_, lull.kernels);
      if (pattern.chunks != 0 && outlives_graph(operands.b))
        extend_branch(capture, lull.after, operands.b, pattern);
    }
    inner_->launch(operands, scalars, workspace, stream);
  }

 private:
  Problem problem_;
  Device device_;
  std::unique_ptr<const Launcher> inner_;
};

}  // namespace

std::unique_ptr<const Launcher> with_branch(const Problem& problem, const Device& device,
                                            std::unique_ptr<const Launcher> inner) {
  if (!suits(problem, device)) return inner;
  return std::make_unique<PrefetchingLauncher>(problem, device, std::move(inner));
}

}  // namespace gemmsmith::cuda::prefetch

#include "backends/cuda/router/family.hpp"

#include <array>

#include "backends/cuda/common/runtime.hpp"
#include "backends/cuda/router/cost.hpp"
#include "backends/cuda/router/kernels.hpp"
#include "backends/cuda/router/params.hpp"
#include "gemmsmith/error.hpp"
#include "gemmsmith/stages/cuda/dependent_launch.cuh"
#include "gemmsmith/stages/cuda/graph_edge.cuh"

namespace gemmsmith::cuda::router {
namespace {

class RouterLauncher final : public Launcher {
 public:
  RouterLauncher(const Problem& problem, const Config& config, const Device& device)
      : problem_(problem),
        config_(config),
        kernel_(kernel_of(config.instance, problem.a.type)),
        device_(device.index),
        prefetch_pace_(prefetch_pace(problem, config, device)) {
    // Loading it at the first launch could wait for other streams, or disturb a capture.
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel_), "loading a router kernel");
  }

  [[nodiscard]] std::size_t workspace_bytes() const override { return 0; }

  void launch(const Operands& operands, const Scalars& scalars, Workspace /*workspace*/,
              Stream stream) const override {
    const DeviceGuard guard(device_, stream);
    Params params = make_params(problem_, config_, operands, scalars);
    if (config_.serial) return start(params, native(stream), false);
    stages::GraphEdge edge(native(stream), true);
    if (edge.start() == stages::Start::beside) params.early_weights = false;
    if (edge.start() != stages::Start::after_end) params.prefetch_pace = prefetch_pace_;
    start(params, native(stream), edge.start() == stages::Start::when_admitted);
    edge.complete();
  }

 private:
  void start(Params& params, cudaStream_t stream, bool is_dependent) const {
    std::array<cudaLaunchAttribute, 2> attributes{};
    unsigned count = 0;
    if (is_dependent) attributes[count++] = stages::dependent_launch();
    if (config_.cluster_k > 1) {
      attributes[count].id = cudaLaunchAttributeClusterDimension;
      attributes[count++].val.clusterDim = {static_cast<unsigned>(config_.cluster_k), 1, 1};
    }
    const cudaLaunchConfig_t launch{.gridDim = dim3(static_cast<unsigned>(config_.blocks(problem_))),
                                    .blockDim = dim3(config_.warps() * kLanes),
                                    .stream = stream,
                                    .attrs = attributes.data(),
                                    .numAttrs = count};
    void* argument = &params;
    check(cudaLaunchKernelExC(&launch, kernel_, &argument), "launching a router kernel");
  }

  Problem problem_;
  Config config_;
  const void* kernel_;
  int device_;
  std::uint32_t prefetch_pace_;
};

}  // namespace

std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution, const Device& device) {
  const std::optional<Config> config = to_config(solution);
  if (!config) return nullptr;
  kFeatures.require(problem);
  if (const char* reason = why_not(problem)) throw Unsupported(reason);
  if (const char* reason = why_not(problem, *config, device)) throw Unsupported(reason);
  return std::make_unique<RouterLauncher>(problem, *config, device);
}

}  // namespace gemmsmith::cuda::router

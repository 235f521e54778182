#include "backends/cuda/pipelined/family.hpp"

#include "backends/cuda/common/device.hpp"
#include "backends/cuda/common/runtime.hpp"
#include "backends/cuda/generic/passes.hpp"
#include "backends/cuda/pipelined/candidates.hpp"
#include "backends/cuda/prepass/launcher.hpp"
#include "gemmsmith/error.hpp"
#include "gemmsmith/stages/cuda/dependent_launch.cuh"
#include "gemmsmith/stages/cuda/graph_edge.cuh"

namespace gemmsmith::cuda::pipelined {
namespace {

class PipelinedLauncher final : public Launcher {
 public:
  PipelinedLauncher(const experts::Product& product, const Config& config, const stages::Schedule& schedule,
                    const Device& device)
      : product_(product),
        tile_(config.tile()),
        schedule_(schedule),
        device_(device.index),
        overlaps_(overlaps_launches(device) && !config.serial),
        kernel_(kernel_of(config.index)) {
    check(cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize, tile_.shared_bytes()),
          "loading a pipelined kernel");
    // With room for two blocks, a dependent launch would put both on the first multiprocessors that fall
    // free.
    const auto percent = static_cast<int>(100 * tile_.shared_bytes() / device.l1_bytes);
    check(cudaFuncSetAttribute(kernel_, cudaFuncAttributePreferredSharedMemoryCarveout, percent),
          "loading a pipelined kernel");
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return pipelined::workspace_bytes(product_.problem, tile_, schedule_);
  }
  [[nodiscard]] bool uses_counters() const override { return schedule_.slots() != 0; }

  void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
              Stream stream) const override {
    const DeviceGuard guard(device_, stream);
    Params params = make_params(product_, tile_, schedule_, operands, scalars, workspace);
    if (product_.problem.grouped()) {
      generic::launch_pass(
          experts::ListRowTiles{experts::make_groups(product_.problem, tile_.m, operands), params.row_tiles},
          native(stream));
    }
    stages::GraphEdge edge(native(stream), false);
    cudaLaunchAttribute overlap = stages::dependent_launch();
    const cudaLaunchConfig_t config{.gridDim = dim3(schedule_.workers),
                                    .blockDim = dim3(tile_.threads()),
                                    .dynamicSmemBytes = static_cast<std::size_t>(tile_.shared_bytes()),
                                    .stream = native(stream),
                                    .attrs = &overlap,
                                    .numAttrs = overlaps_ && edge.start() == stages::Start::when_admitted};
    void* argument = &params;
    check(cudaLaunchKernelExC(&config, kernel_, &argument), "launching a pipelined kernel");
    edge.complete();
  }

 private:
  experts::Product product_;
  Tile tile_;
  stages::Schedule schedule_;
  int device_;
  bool overlaps_;
  const void* kernel_;
};

}  // namespace

std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution, const Device& device) {
  const std::optional<Config> config = to_config(solution);
  if (!config) return nullptr;
  kFeatures.require(problem);
  const Problem staged = staged_form(problem, config->tile().math);
  if (const char* const reason = obstacle(staged, config->tile().math)) throw Unsupported(reason);
  const auto bind_one = [&](const experts::Product& product) -> std::unique_ptr<const Launcher> {
    const std::optional<stages::Schedule> schedule = schedule_for(product.problem, *config, device);
    if (schedule) return std::make_unique<PipelinedLauncher>(product, *config, *schedule, device);
    if (problem.numerics.batch_invariant && (config->division.splits() || config->tile().warps_k > 1))
      throw Unsupported("it splits K, which batch_invariant rules out");
    throw Unsupported(problem.grouped() && config->division.splits()
                          ? "it cannot split K with groups or experts"
                          : "it cannot divide a problem of this size");
  };
  if (!problem.routed()) return with_restaging(problem, staged, bind_one({staged}));
  return experts::compose_layer(
      problem, {bind_one, bind_one, [index = device.index](const experts::Pass& pass, Stream stream) {
                  const DeviceGuard guard(index, stream);
                  generic::launch_pass(pass, native(stream));
                }});
}

}  // namespace gemmsmith::cuda::pipelined

#include "backends/cuda/generic/family.hpp"

#include "backends/cuda/common/runtime.hpp"
#include "backends/cuda/prepass/launcher.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::cuda::generic {
namespace {

class GenericLauncher final : public Launcher {
 public:
  GenericLauncher(const Problem& problem, const Tile& tile, const stages::Schedule& schedule, int device)
      : problem_(problem),
        tile_(tile),
        schedule_(schedule),
        device_(device),
        kernel_(kernel_for(arithmetic_for(problem), tile)) {
    check(cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize, tile.shared_bytes()),
          "loading the generic kernel");
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return generic::workspace_bytes(problem_, tile_, schedule_);
  }

  void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
              Stream stream) const override {
    const DeviceGuard guard(device_, stream);
    Params params = make_params(problem_, schedule_, operands, scalars, workspace);
    void* argument = &params;
    check(cudaLaunchKernel(kernel_, dim3(schedule_.workers), dim3(tile_.threads()), &argument,
                           tile_.shared_bytes(), native(stream)),
          "launching the generic kernel");
  }

 private:
  Problem problem_;
  Tile tile_;
  stages::Schedule schedule_;
  int device_;
  const void* kernel_;
};

}  // namespace

std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution, const Device& device) {
  const std::optional<Config> config = to_config(solution);
  if (!config) return nullptr;
  kFeatures.require(problem);
  if (!exists(arithmetic_for(problem), config->tile))
    throw Unsupported(solution.kernel + " does not take f64");
  const std::optional<stages::Schedule> schedule = schedule_for(problem, *config, device);
  if (!schedule) {
    throw Unsupported(solution.name() +
                      (problem.numerics.batch_invariant && (config->stream_k || config->split_k > 1)
                           ? " splits K, which batch_invariant rules out"
                           : " cannot divide a problem of this size"));
  }
  const Problem staged = config->restaged ? staged_form(problem) : problem;
  return with_restaging(problem, staged,
                        std::make_unique<GenericLauncher>(staged, config->tile, *schedule, device.index));
}

}  // namespace gemmsmith::cuda::generic

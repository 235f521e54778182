#include "backends/cuda/generic/family.hpp"

#include "backends/cuda/common/runtime.hpp"
#include "backends/cuda/generic/passes.hpp"
#include "backends/cuda/prepass/launcher.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::cuda::generic {
namespace {

class GenericLauncher final : public Launcher {
 public:
  GenericLauncher(const experts::Product& product, const Tile& tile, const stages::Schedule& schedule,
                  int device)
      : product_(product),
        tile_(tile),
        schedule_(schedule),
        device_(device),
        kernel_(kernel_for(arithmetic_for(product.problem), tile)) {
    check(cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize, tile.shared_bytes()),
          "loading the generic kernel");
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return generic::workspace_bytes(product_.problem, tile_, schedule_);
  }
  [[nodiscard]] bool uses_counters() const override { return schedule_.slots() != 0; }

  void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
              Stream stream) const override {
    const DeviceGuard guard(device_, stream);
    Params params = make_params(product_, schedule_, operands, scalars, workspace);
    if (product_.problem.grouped()) {
      launch_pass(
          experts::ListRowTiles{experts::make_groups(product_.problem, tile_.m, operands), params.row_tiles},
          native(stream));
    }
    void* argument = &params;
    check(cudaLaunchKernel(kernel_, dim3(schedule_.workers), dim3(tile_.threads()), &argument,
                           tile_.shared_bytes(), native(stream)),
          "launching the generic kernel");
  }

 private:
  experts::Product product_;
  Tile tile_;
  stages::Schedule schedule_;
  int device_;
  const void* kernel_;
};

std::unique_ptr<const Launcher> bind_product(const experts::Product& product, const Config& config,
                                             const Solution& solution, const Device& device) {
  const Problem& problem = product.problem;
  if (!exists(arithmetic_for(problem), config.tile))
    throw Unsupported(solution.kernel + " does not take f64");
  const std::optional<stages::Schedule> schedule = schedule_for(problem, config, device);
  if (!schedule) {
    throw Unsupported(solution.name() +
                      (problem.numerics.batch_invariant && (config.stream_k || config.split_k > 1)
                           ? " splits K, which batch_invariant rules out"
                           : " cannot divide a problem of this size"));
  }
  if (!config.restaged)
    return std::make_unique<GenericLauncher>(product, config.tile, *schedule, device.index);
  const Problem staged = staged_form(problem);
  return with_restaging(
      problem, staged,
      std::make_unique<GenericLauncher>(experts::Product{staged}, config.tile, *schedule, device.index));
}

}  // namespace

std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution, const Device& device) {
  const std::optional<Config> config = to_config(solution);
  if (!config) return nullptr;
  kFeatures.require(problem);
  if (problem.grouped() && (config->split_k != 1 || config->stream_k || config->restaged))
    throw Unsupported(solution.kernel + " takes no knobs with groups or experts");
  const auto bind_one = [&](const experts::Product& product) {
    return bind_product(product, *config, solution, device);
  };
  if (!problem.routed()) return bind_one({problem});
  return experts::compose_layer(
      problem, {bind_one, bind_one, [index = device.index](const experts::Pass& pass, Stream stream) {
                  const DeviceGuard guard(index, stream);
                  launch_pass(pass, native(stream));
                }});
}

}  // namespace gemmsmith::cuda::generic

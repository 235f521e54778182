#include "backends/cuda/grouped/family.hpp"

#include "backends/cuda/common/device.hpp"
#include "backends/cuda/grouped/launch.hpp"
#include "backends/cuda/grouped/layer.hpp"
#include "backends/cuda/grouped/small_kernels.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::cuda::grouped {
namespace {

class GroupedLauncher final : public Launcher {
 public:
  GroupedLauncher(const Problem& problem, const ProductConfig& config, const Device& device)
      : problem_(problem), product_({problem}, config, device), device_(device.index) {}

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return table_offset() + product_.table_bytes();
  }
  [[nodiscard]] bool uses_counters() const override { return product_.partial_sum_bytes() != 0; }

  void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
              Stream stream) const override {
    const DeviceGuard guard(device_, stream);
    const Params params = product_.prepare(operands, scalars, workspace, workspace.start + table_offset());
    cut_strips(problem_, operands.groups, params.tiling.table, native(stream));
    product_(params, native(stream));
  }

 private:
  [[nodiscard]] std::size_t table_offset() const {
    return kWorkspaceCounterBytes + product_.partial_sum_bytes();
  }

  Problem problem_;
  ProductLaunch product_;
  int device_;
};

}  // namespace

std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution, const Device& device) {
  const std::optional<Config> config = to_config(solution);
  if (!config) return nullptr;
  if (!is_hopper(device)) throw Unsupported("it runs on sm_90 only");
  const Problem staged = with_staged_tokens(problem);
  kFeatures.require(staged);
  if (const char* reason = why_not(staged, *config, static_cast<int>(device.l1_bytes)))
    throw Unsupported(reason);
  if (problem.routed()) return bind_layer(problem, *config, device);
  return std::make_unique<GroupedLauncher>(problem, config->first, device);
}

}  // namespace gemmsmith::cuda::grouped

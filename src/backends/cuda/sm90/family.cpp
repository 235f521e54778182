#include "backends/cuda/sm90/family.hpp"

#include <array>
#include <utility>

#include "backends/cuda/common/runtime.hpp"
#include "backends/cuda/prefetch/pattern.hpp"
#include "backends/cuda/prefetch/relay.hpp"
#include "backends/cuda/prepass/launcher.hpp"
#include "backends/cuda/sm90/instances.hpp"
#include "gemmsmith/stages/common/schedulers.hpp"
#include "gemmsmith/stages/sm90/launch.cuh"
#include "model/hopper/config.hpp"

namespace gemmsmith::cuda::sm90 {
namespace {

using model::hopper::Config;

const void* kernel_of(const stages::Tile& tile, bool f16) {
  constexpr auto kFinders = []<std::size_t... Shard>(std::index_sequence<Shard...>) {
    return std::array{&kernel_in_shard<Shard>...};
  }(std::make_index_sequence<kShards>{});
  const auto& kernels = model::hopper::kKernels;
  const std::size_t instance = std::ranges::find(kernels, tile.built()) - kernels.begin();
  return kFinders.at(instance % kShards)(instance / kShards, f16);
}

stages::Tile tile_for(const Problem& problem, const Config& config) {
  stages::Tile tile = config.tile();
  tile.f16_tokens = tile.loop().has_f16_form() && problem.a.type == DType::f16;
  return tile;
}

/// Kernels that dequantise 4-bit weights are bound by that, and a layer of them only loses by a relay.
std::int64_t most_relayed_bytes(const stages::Launch& launch, const stages::Tile& tile,
                                const Device& device) {
  if (tile.weight_line_bytes() < stages::kPanelBytes) return 0;
  return prefetch::most_relayed_bytes(launch.blocks(), launch.fills_multiprocessor(), device);
}

class HopperLauncher final : public Launcher {
 public:
  HopperLauncher(const Problem& problem, const Config& config, const Device& device)
      : launch_(kernel_of(config.tile(), problem.a.type == DType::f16), problem, tile_for(problem, config),
                config.tuning, stages::AddendPath::pipeline),
        relayed_bytes_(most_relayed_bytes(launch_, config.tile(), device)),
        device_(device.index) {}

  [[nodiscard]] std::size_t workspace_bytes() const override { return launch_.workspace_bytes(); }

  void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
              Stream stream) const override {
    const DeviceGuard guard(device_);
    launch_(operands, scalars, workspace, stream, stages::StaticScheduler{});
    prefetch::offer_relay(native(stream), relayed_bytes_);
  }

 private:
  stages::Launch launch_;
  std::int64_t relayed_bytes_;
  int device_;
};

}  // namespace

std::unique_ptr<const Launcher> bind(const Problem& problem, const Solution& solution, const Device& device) {
  const std::optional<Config> config = model::hopper::to_config(solution);
  if (!config) return nullptr;
  if (!is_hopper(device)) throw Unsupported("it runs on sm_90 only");
  kFeatures.require(problem);
  const Problem staged = staged_problem(problem, route_of(*config));
  return with_restaging(problem, staged, std::make_unique<HopperLauncher>(staged, *config, device));
}

}  // namespace gemmsmith::cuda::sm90

#include "cuda/emulated_ptx.hpp"
#include "cuda/emulation.hpp"
#include "measure/guarded_buffer.hpp"
#include "runtime/platforms.hpp"

// This compiles only after the emulation's definitions.
#include "backends/cuda/pipelined/gemm.cuh"

namespace gemmsmith::cuda {
namespace pipelined {
namespace {

constexpr auto kKernels = []<std::size_t... I>(std::index_sequence<I...>) {
  return std::array{&run_block<kTiles[I]>...};
}(std::make_index_sequence<kTiles.size()>{});

class EmulatedProduct final : public Launcher {
 public:
  EmulatedProduct(const experts::Product& product, const Config& config, const Device& device)
      : staged_{staged_form(product.problem, config.tile().math), product.seam},
        config_(config),
        schedule_(schedule_for(staged_.problem, config, device).value()),
        staging_(product.problem, staged_.problem,
                 pipelined::workspace_bytes(staged_.problem, config.tile(), schedule_)) {}

  [[nodiscard]] std::size_t workspace_bytes() const override { return staging_.workspace_bytes(); }

  void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
              Stream /*stream*/) const override {
    const Problem& problem = staged_.problem;
    const Tile& tile = config_.tile();
    ASSERT_STREQ(obstacle(problem, tile.math), nullptr);
    const Params params =
        make_params(staged_, tile, schedule_, emulate(staging_, operands, workspace), scalars, workspace);
    if (problem.grouped())
      emulate(experts::ListRowTiles{experts::make_groups(problem, tile.m, operands), params.row_tiles});
    const auto kernel = kKernels.at(config_.index);
    const measure::GuardedBuffer shared(platform_of(find_device("cpu")), tile.shared_bytes(),
                                        std::byte{generic::kPoison});
    ptx::shared_memory = shared.data();
    simt::run_grid(schedule_.workers, tile.threads(), [&] { kernel(params, shared.data()); });
    EXPECT_TRUE(shared.guards_are_intact());
  }

 private:
  experts::Product staged_;
  Config config_;
  stages::Schedule schedule_;
  Staging staging_;
};

}  // namespace
}  // namespace pipelined

Binder emulated(const pipelined::Config& config, const Device& device) {
  return [=](const experts::Product& product) {
    return std::make_unique<pipelined::EmulatedProduct>(product, config, device);
  };
}

}  // namespace gemmsmith::cuda

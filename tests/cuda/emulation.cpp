#include "cuda/emulation.hpp"

#include "backends/backend.hpp"
#include "backends/cpu/quantize.hpp"
#include "backends/cuda/prepass/staging.hpp"
#include "backends/experts/layer.hpp"
#include "cuda/emulated_instructions.hpp"
#include "gemmsmith/buffer.hpp"
#include "gemmsmith/pack.hpp"
#include "measure/guarded_buffer.hpp"
#include "runtime/platforms.hpp"

// These compile only after the emulation's definitions.
#include "backends/cuda/generic/gemm.cuh"
#include "backends/cuda/generic/run_pass.cuh"
#include "backends/cuda/prepass/convert_tile.cuh"

namespace gemmsmith::cuda {
namespace {

using generic::Arithmetic;

template <int... kMethod>
auto body_of(Method method, std::integer_sequence<int, kMethod...> /*methods*/) {
  return std::array{convert_tile<static_cast<Method>(kMethod)>...}[static_cast<int>(method)];
}

template <Arithmetic kArithmetic, bool kLarge>
auto body_of(generic::Instance<kArithmetic, kLarge> /*instance*/) {
  return generic::run_block<kArithmetic, generic::kTileOf<kLarge>>;
}

constexpr std::byte kPoison{generic::kPoison};

Platform& host() { return platform_of(find_device("cpu")); }

template <typename Pass>
void emulate_pass(const Pass& pass) {
  // Few blocks, so that they go round.
  const unsigned blocks = std::min(generic::blocks_for(pass), 3U);
  simt::run_grid(blocks, experts::kTeamThreads, [&] { generic::run_pass(pass, blocks); });
}

/// All devices quantise to the same bits.
void emulate_pass(const Quantizer& quantizer) { cpu::quantize(quantizer, 1); }

class EmulatedProduct final : public Launcher {
 public:
  EmulatedProduct(const experts::Product& product, const generic::Config& config, const Device& device)
      : staged_{config.restaged ? generic::staged_form(product.problem) : product.problem, product.seam},
        tile_(config.tile),
        schedule_(schedule_for(product.problem, config, device).value()),
        staging_(product.problem, staged_.problem,
                 generic::workspace_bytes(staged_.problem, tile_, schedule_)) {}

  [[nodiscard]] std::size_t workspace_bytes() const override { return staging_.workspace_bytes(); }

  void launch(const Operands& operands, const Scalars& scalars, Workspace workspace,
              Stream /*stream*/) const override {
    const Problem& problem = staged_.problem;
    const generic::Params params =
        generic::make_params(staged_, schedule_, emulate(staging_, operands, workspace), scalars, workspace);
    if (problem.grouped())
      emulate(experts::ListRowTiles{experts::make_groups(problem, tile_.m, operands), params.row_tiles});
    const auto kernel = with_instance(generic::arithmetic_for(problem), tile_,
                                      [](auto instance) { return body_of(instance); });
    const measure::GuardedBuffer shared(host(), tile_.shared_bytes(), kPoison);
    simt::run_grid(schedule_.workers, tile_.threads(),
                   [&] { kernel(params, reinterpret_cast<Chunk*>(shared.data())); });
    EXPECT_TRUE(shared.guards_are_intact());
  }

 private:
  experts::Product staged_;
  generic::Tile tile_;
  stages::Schedule schedule_;
  Staging staging_;
};

}  // namespace

void emulate(const Conversion& conversion) {
  const auto kernel = body_of(conversion.method, std::make_integer_sequence<int, kMethods>());
  simt::run_grid(conversion.blocks(), kConversionThreads, [&] { kernel(conversion); });
}

Operands emulate(const Staging& staging, const Operands& operands, Workspace workspace) {
  for (const Staging::Pass& pass : staging.passes())
    emulate(staging.conversion(pass, operands, workspace.start));
  return staging.staged_operands(operands, workspace.start);
}

void emulate(const experts::ListRowTiles& pass) { emulate_pass(pass); }

Binder emulated(const generic::Config& config, const Device& device) {
  return [=](const experts::Product& product) {
    return std::make_unique<EmulatedProduct>(product, config, device);
  };
}

void emulate(const Problem& problem, const Binder& bind, const Operands& operands, const Scalars& scalars) {
  const auto run = [](const experts::Pass& pass, Stream /*stream*/) {
    std::visit([](const auto& each) { emulate_pass(each); }, pass);
  };
  const auto launcher =
      problem.routed() ? experts::compose_layer(problem, {bind, bind, run}) : bind({problem});
  const measure::GuardedBuffer workspace(host(), launcher->workspace_bytes(), kPoison);
  host().fill(workspace.data(), std::byte{0}, kWorkspaceCounterBytes);
  launcher->launch(operands, scalars, workspace.data(), nullptr);
  EXPECT_TRUE(measure::holds_only(host(), workspace.data(), kWorkspaceCounterBytes, std::byte{0}));
  EXPECT_TRUE(workspace.guards_are_intact());
}

void emulate(const Problem& problem, const Binder& bind, measure::Fixture& fixture) {
  const Problem& plain = fixture.problem();
  fixture.reset_output();
  Operands operands = fixture.operands();
  std::vector<Buffer> buffers;
  const auto packed = [&](const Problem& product, const void* weights) {
    const Staging packing(product, with_packed_weights(product), 0);
    return emulate(packing, {.b = weights},
                   buffers.emplace_back(host().device(), packing.workspace_bytes()).data())
        .b;
  };
  if (problem.b.order == Order::packed) {
    operands.b = packed(plain, operands.b);
    if (plain.routed()) operands.down = packed(down_product(plain), operands.down);
  }
  emulate(problem, bind, operands, fixture.scalars());
}

Device small_gpu() {
  return {.kind = DeviceKind::cuda,
          .compute_units = 3,
          .clock_ghz = 1,
          .memory_bytes = std::int64_t{1} << 36,
          .memory_gbps = 50,
          .tflops_f64 = 1,
          .tflops_f32 = 2,
          .tflops_16bit = 20,
          .tflops_8bit = 40};
}

}  // namespace gemmsmith::cuda

#include "cuda/emulation.hpp"

#include "backends/backend.hpp"
#include "backends/cuda/prepass/staging.hpp"
#include "cuda/emulated_instructions.hpp"
#include "measure/guarded_buffer.hpp"
#include "runtime/platforms.hpp"

// These compile only after the emulation's definitions.
#include "backends/cuda/generic/gemm.cuh"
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

}  // namespace

void emulate(const Conversion& conversion) {
  const auto kernel = body_of(conversion.method, std::make_integer_sequence<int, kMethods>());
  simt::run_grid(conversion.blocks(), kConversionThreads, [&] { kernel(conversion); });
}

void emulate(const Problem& problem, const generic::Config& config, const Device& device,
             const Operands& operands, const Scalars& scalars) {
  constexpr std::byte kPoison{generic::kPoison};
  const Problem staged = config.restaged ? generic::staged_form(problem) : problem;
  const stages::Schedule schedule = schedule_for(problem, config, device).value();
  const Staging staging(problem, staged, workspace_bytes(staged, config.tile, schedule));
  Platform& host = platform_of(find_device("cpu"));
  const measure::GuardedBuffer workspace(host, staging.workspace_bytes(), kPoison);
  const measure::GuardedBuffer shared(host, config.tile.shared_bytes(), kPoison);
  host.fill(workspace.data(), std::byte{0}, kWorkspaceCounterBytes);

  for (const Staging::Pass& pass : staging.passes())
    emulate(staging.conversion(pass, operands, workspace.data()));
  const generic::Params params = generic::make_params(
      staged, schedule, staging.staged_operands(operands, workspace.data()), scalars, workspace.data());
  const auto kernel = with_instance(generic::arithmetic_for(staged), config.tile,
                                    [](auto instance) { return body_of(instance); });
  simt::run_grid(schedule.workers, config.tile.threads(),
                 [&] { kernel(params, reinterpret_cast<Chunk*>(shared.data())); });

  EXPECT_TRUE(measure::holds_only(host, workspace.data(), kWorkspaceCounterBytes, std::byte{0}));
  EXPECT_TRUE(workspace.guards_are_intact());
  EXPECT_TRUE(shared.guards_are_intact());
}

}  // namespace gemmsmith::cuda

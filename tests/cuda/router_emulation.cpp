#include "cuda/router_emulation.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <cstring>
#include <map>
#include <span>
#include <vector>

#include "backends/cuda/common/lines.hpp"
#include "cuda/simt.hpp"

namespace gemmsmith::cuda::router {
namespace {

using Bytes = std::span<const std::uint8_t>;

/// What the instructions know of the launch that is running.
struct Launch {
  Bytes tokens;
  Bytes weights;
  bool fixed_weights = false;
  unsigned cluster = 1;
  bool delivers = false;
  /// By the receiver's block and mailbox.
  std::map<std::pair<unsigned, const void*>, std::map<float*, float>> mail{};
  std::map<std::pair<unsigned, unsigned>, bool> has_waited{};
} launch;

bool holds(Bytes input, const std::uint8_t* from, int bytes) {
  return from >= input.data() && from + bytes <= input.data() + input.size();
}

float __shfl_xor_sync(unsigned mask, float value, int distance) {
  return std::bit_cast<float>(::__shfl_xor_sync(mask, std::bit_cast<std::uint32_t>(value), distance));
}
std::uint32_t __shfl_sync(unsigned /*mask*/, std::uint32_t value, int lane) {
  return simt::share_with_warp(value)[lane];
}
float __fmul_rn(float a, float b) { return a * b; }

void wait_for_previous_kernel() { launch.has_waited[{blockIdx.x, threadIdx.x}] = true; }
void let_next_kernel_start() {}
std::uint32_t clocks() { return 0; }
void prefetch_line(const std::uint8_t* address) { ASSERT_TRUE(holds(launch.weights, address, 1)); }

const std::uint8_t* skip_bytes(const std::uint8_t* from, std::uint32_t count, std::uint32_t bytes) {
  return from + std::uint64_t{count} * bytes;
}

template <int kBytes>
void load(std::uint32_t* to, const std::uint8_t* from) {
  const bool of_weights = holds(launch.weights, from, kBytes);
  ASSERT_TRUE(of_weights || holds(launch.tokens, from, kBytes));
  ASSERT_EQ(reinterpret_cast<std::uintptr_t>(from) % kBytes, 0U);
  ASSERT_TRUE((of_weights && launch.fixed_weights) || launch.has_waited.contains({blockIdx.x, threadIdx.x}));
  to[0] = 0;
  std::memcpy(to, from, kBytes);
}

class Mailbox {
 public:
  void expect(std::uint32_t bytes) { bytes_ = bytes; }
  static void open_all() {}

  void send(std::uint32_t rank, float* to, float value) const {
    launch.mail[{blockIdx.x / launch.cluster * launch.cluster + rank, this}][to] = value;
  }

  void wait() const {
    if (!launch.delivers) return;
    const auto& letters = launch.mail[{blockIdx.x, this}];
    ASSERT_EQ(letters.size() * sizeof(float), bytes_);
    for (const auto& [to, value] : letters) *to = value;
  }

 private:
  std::uint32_t bytes_ = 0;
};

}  // namespace
}  // namespace gemmsmith::cuda::router

// It compiles only after the emulation's definitions.
#include "backends/cuda/router/kernel.cuh"

namespace gemmsmith::cuda::router {
namespace {

template <DType kTokens>
auto body_of(std::size_t instance) {
  return []<std::size_t... I>(std::index_sequence<I...>) {
    return std::array{run_block<kTiles[I], kTokens>...};
  }(std::make_index_sequence<kTiles.size()>{})[instance];
}

Bytes bytes_in(const Problem& problem, Side side, const void* data) {
  return {static_cast<const std::uint8_t*>(data), static_cast<std::size_t>(lines_of(problem, side).bytes())};
}

}  // namespace

void emulate(const Problem& problem, const Config& config, const Operands& operands, const Scalars& scalars,
             const std::function<void()>& reset_output) {
  const auto body = problem.a.type == DType::f32   ? body_of<DType::f32>(config.instance)
                    : problem.a.type == DType::f16 ? body_of<DType::f16>(config.instance)
                                                   : body_of<DType::bf16>(config.instance);
  const Params params = make_params(problem, config, operands, scalars);
  launch = {bytes_in(problem, Side::a, operands.a), bytes_in(problem, Side::b, operands.b),
            problem.weights_are_fixed(), static_cast<unsigned>(config.cluster_k)};
  for (int run = 0; run < (config.cluster_k > 1 ? 2 : 1); ++run) {
    reset_output();
    launch.delivers = run == 1;
    launch.has_waited.clear();
    simt::run_grid(config.blocks(problem), config.warps() * kLanes, [&] { body(params); });
  }
}

}  // namespace gemmsmith::cuda::router

#include <algorithm>

#include "backends/cuda/generic/gemm.cuh"

namespace gemmsmith::cuda::generic {
namespace {

/// With block scales, three resident blocks would spill registers on sm_120.
constexpr int least_resident(Arithmetic arithmetic, const Tile& tile) {
  return arithmetic == Arithmetic::f16_blocks ? std::min(tile.resident, 2) : tile.resident;
}

template <Arithmetic kArithmetic, bool kLarge>
__global__ void __launch_bounds__(kTileOf<kLarge>.threads(), least_resident(kArithmetic, kTileOf<kLarge>))
    gemm(const __grid_constant__ Params params) {
  extern __shared__ Chunk shared[];
  run_block<kArithmetic, kTileOf<kLarge>>(params, shared);
}

template <Arithmetic kArithmetic, bool kLarge>
const void* address_of(Instance<kArithmetic, kLarge> /*instance*/) {
  return reinterpret_cast<const void*>(gemm<kArithmetic, kLarge>);
}

}  // namespace

const void* kernel_for(Arithmetic arithmetic, const Tile& tile) {
  return with_instance(arithmetic, tile, [](auto instance) { return address_of(instance); });
}

}  // namespace gemmsmith::cuda::generic

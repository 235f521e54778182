#include "backends/cuda/generic/gemm.cuh"

namespace gemmsmith::cuda::generic {
namespace {

template <Arithmetic kArithmetic, bool kLarge>
__global__ void __launch_bounds__(kTileOf<kLarge>.threads(), kTileOf<kLarge>.resident)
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

#include "backends/cuda/generic/gemm.cuh"

namespace gemmsmith::cuda::generic {
namespace {

template <bool kLarge>
constexpr Tile kTileOf = kLarge ? kLargeTile : kSmallTile;

template <Arithmetic kArithmetic, bool kLarge>
__global__ void __launch_bounds__(kTileOf<kLarge>.threads(), kTileOf<kLarge>.resident)
    gemm(const __grid_constant__ Params params) {
  extern __shared__ Chunk shared[];
  run_block<kArithmetic, kTileOf<kLarge>>(params, shared);
}

template <Arithmetic kArithmetic>
const void* instance(const Tile& tile) {
  if constexpr (exists(kArithmetic, kLargeTile)) {
    if (tile == kLargeTile) return reinterpret_cast<const void*>(gemm<kArithmetic, true>);
  }
  return reinterpret_cast<const void*>(gemm<kArithmetic, false>);
}

}  // namespace

const void* kernel_for(Arithmetic arithmetic, const Tile& tile) {
  switch (arithmetic) {
    case Arithmetic::f16: return instance<Arithmetic::f16>(tile);
    case Arithmetic::f16_blocks: return instance<Arithmetic::f16_blocks>(tile);
    case Arithmetic::bf16: return instance<Arithmetic::bf16>(tile);
    case Arithmetic::i8: return instance<Arithmetic::i8>(tile);
    case Arithmetic::tf32: return instance<Arithmetic::tf32>(tile);
    case Arithmetic::f32: return instance<Arithmetic::f32>(tile);
    default: return instance<Arithmetic::f64>(tile);
  }
}

}  // namespace gemmsmith::cuda::generic

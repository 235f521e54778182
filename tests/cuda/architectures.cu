// Two small kernels that are only compiled, for the architectures that a quick build leaves out. Between them
// they hold each instruction of the pipelined kernels that depends on the card.
#include "backends/cuda/pipelined/gemm.cuh"

namespace gemmsmith::cuda::pipelined {

template <Math Loop>
__global__ void sample(const __grid_constant__ Params params) {
  extern __shared__ __align__(128) std::uint8_t shared[];
  constexpr Tile kTile = *std::ranges::find(kTiles, Loop, &Tile::math);
  run_block<kTile>(params, shared);
}

template __global__ void sample<Math::fp8>(const __grid_constant__ Params);
template __global__ void sample<Math::nvfp4>(const __grid_constant__ Params);

}  // namespace gemmsmith::cuda::pipelined

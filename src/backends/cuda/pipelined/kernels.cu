#include <utility>

#include "backends/cuda/pipelined/gemm.cuh"

namespace gemmsmith::cuda::pipelined {
namespace {

template <std::size_t Index>
__global__ void __launch_bounds__(kTiles[Index].threads(), 1) gemm(const __grid_constant__ Params params) {
  extern __shared__ __align__(128) std::uint8_t shared[];
  run_block<kTiles[Index]>(params, shared);
}

}  // namespace

const void* kernel_of(std::size_t index) {
  return []<std::size_t... I>(std::index_sequence<I...>) {
    return std::array{reinterpret_cast<const void*>(gemm<I>)...};
  }(std::make_index_sequence<kTiles.size()>{})[index];
}

}  // namespace gemmsmith::cuda::pipelined

#include <array>
#include <utility>

#include "backends/cuda/router/kernel.cuh"
#include "backends/cuda/router/kernels.hpp"

namespace gemmsmith::cuda::router {
namespace {

template <std::size_t kInstance, DType kTokens>
__global__ __launch_bounds__(kMostWarps* kLanes,
                             kTiles[kInstance].residents()) void gemm(const __grid_constant__ Params params) {
  run_block<kTiles[kInstance], kTokens>(params);
}

template <DType kTokens>
const void* kernel_for(std::size_t instance) {
  return []<std::size_t... I>(std::index_sequence<I...>) {
    return std::array{reinterpret_cast<const void*>(gemm<I, kTokens>)...};
  }(std::make_index_sequence<kTiles.size()>{})[instance];
}

}  // namespace

const void* kernel_of(std::size_t instance, DType tokens) {
  if (tokens == DType::f32) return kernel_for<DType::f32>(instance);
  return tokens == DType::f16 ? kernel_for<DType::f16>(instance) : kernel_for<DType::bf16>(instance);
}

}  // namespace gemmsmith::cuda::router

#include "backends/cuda/elementwise/quantize.hpp"
#include "backends/cuda/generic/passes.hpp"
#include "backends/cuda/generic/run_pass.cuh"

namespace gemmsmith::cuda::generic {
namespace {

template <typename Pass>
__global__ void __launch_bounds__(experts::kTeamThreads, 1) experts_pass(const __grid_constant__ Pass pass) {
  run_pass(pass, gridDim.x);
}

template <typename Pass>
void launch(const Pass& pass, cudaStream_t stream) {
  void* argument = const_cast<Pass*>(&pass);
  check(cudaLaunchKernel(reinterpret_cast<const void*>(experts_pass<Pass>), dim3(blocks_for(pass)),
                         dim3(experts::kTeamThreads), &argument, 0, stream),
        "launching a pass of the experts");
}

void launch(const Quantizer& quantizer, cudaStream_t stream) { quantize(quantizer, stream); }

}  // namespace

void launch_pass(const experts::ListRowTiles& pass, cudaStream_t stream) { launch(pass, stream); }

void launch_pass(const experts::Pass& pass, cudaStream_t stream) {
  std::visit([stream](const auto& each) { launch(each, stream); }, pass);
}

}  // namespace gemmsmith::cuda::generic

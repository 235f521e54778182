#include "backends/cuda/sm90/kernel.cuh"
#include "cuda/masked_kernel.hpp"

namespace gemmsmith::cuda {

const void* masked_kernel() {
  return reinterpret_cast<const void*>(sm90::gemm<Masked, stages::MaskedScheduler>);
}

}  // namespace gemmsmith::cuda

#include "backends/cuda/runtime.hpp"
#include "cuda/hog.hpp"

namespace gemmsmith::cuda {
namespace {

__global__ void hog(volatile HogSignals* signals) {
  constexpr long long kLongestCycles = 20'000'000'000;
  signals->holding[blockIdx.x] = 1;
  __threadfence_system();
  for (const long long start = clock64(); signals->release == 0 && clock64() - start < kLongestCycles;)
    __nanosleep(100'000);
  signals->holding[blockIdx.x] = 0;
}

}  // namespace

void launch_hog(HogSignals* signals, int blocks, int shared_bytes, cudaStream_t stream) {
  check(cudaFuncSetAttribute(hog, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
        "sizing the hog");
  hog<<<blocks, 1, shared_bytes, stream>>>(signals);
  check(cudaGetLastError(), "launching the hog");
}

}  // namespace gemmsmith::cuda

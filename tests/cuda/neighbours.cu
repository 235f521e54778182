#include "backends/cuda/common/runtime.hpp"
#include "cuda/neighbours.hpp"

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

__global__ void late_copy(char* to, const char* from, std::size_t bytes, [[maybe_unused]] bool admits) {
#if __CUDA_ARCH__ >= 900
  if (admits) asm volatile("griddepcontrol.launch_dependents;");
#endif
  for (const long long start = clock64(); clock64() - start < 100'000;) __nanosleep(1000);
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < bytes; i += gridDim.x * blockDim.x)
    to[i] = from[i];
}

}  // namespace

void launch_late_copy(void* to, const void* from, std::size_t bytes, int shared_bytes, cudaStream_t stream) {
  late_copy<<<32, 256, shared_bytes, stream>>>(static_cast<char*>(to), static_cast<const char*>(from), bytes,
                                               false);
  check(cudaGetLastError(), "launching a late copy");
}

void launch_admitting_copy(void* to, const void* from, std::size_t bytes, cudaStream_t stream) {
  late_copy<<<32, 256, 0, stream>>>(static_cast<char*>(to), static_cast<const char*>(from), bytes, true);
  check(cudaGetLastError(), "launching a late copy");
}

void launch_hog(HogSignals* signals, int blocks, int shared_bytes, cudaStream_t stream) {
  check(cudaFuncSetAttribute(hog, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
        "sizing the hog");
  hog<<<blocks, 1, shared_bytes, stream>>>(signals);
  check(cudaGetLastError(), "launching the hog");
}

}  // namespace gemmsmith::cuda

// Host side: lets a kernel start before the previous one in its stream has ended.
#pragma once

#include <cuda_runtime_api.h>

#include <set>

namespace gemmsmith::stages {

inline cudaLaunchAttribute dependent_launch(bool wanted = true) {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = wanted ? 1 : 0;
  return attribute;
}

/// Call it before work is put on a stream of the current device. The driver deadlocks if a thread ends while
/// `cudaStreamPerThread` holds dependent launches, so such a thread first waits for them.
inline void await_at_thread_exit(cudaStream_t stream) {
  if (stream != cudaStreamPerThread) return;
  // C++'s destructors run before the driver's.
  struct Streams {
    std::set<int> devices;

    ~Streams() {
      cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
      cudaThreadExchangeStreamCaptureMode(&mode);
      for (const int device : devices) {
        if (cudaSetDevice(device) == cudaSuccess) cudaStreamSynchronize(cudaStreamPerThread);
      }
    }
  };
  thread_local Streams streams;
  if (int device = 0; cudaGetDevice(&device) == cudaSuccess) streams.devices.insert(device);
}

}  // namespace gemmsmith::stages

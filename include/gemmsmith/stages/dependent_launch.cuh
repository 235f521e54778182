// Host side: lets a kernel start before the previous one in its stream has ended.
#pragma once

#include <cuda_runtime_api.h>

namespace gemmsmith::stages {

/// Never on the per-thread stream. If a thread ends while such launches are pending there, the driver can
/// leave one waiting for ever (seen with version 580).
inline cudaLaunchAttribute dependent_launch(cudaStream_t stream, bool wanted = true) {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = wanted && stream != cudaStreamPerThread ? 1 : 0;
  return attribute;
}

}  // namespace gemmsmith::stages

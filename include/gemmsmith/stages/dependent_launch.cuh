// Host side: lets a kernel start before the previous one in its stream has ended.
#pragma once

#include <cuda_runtime_api.h>

namespace gemmsmith::stages {

inline cudaLaunchAttribute dependent_launch(bool wanted = true) {
  cudaLaunchAttribute attribute{};
  attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attribute.val.programmaticStreamSerializationAllowed = wanted ? 1 : 0;
  return attribute;
}

}  // namespace gemmsmith::stages

#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace gemmsmith::cuda {

/// In pinned memory.
struct HogSignals {
  std::uint32_t release;
  std::uint32_t holding[1024];  ///< 1 for each block that runs.
};

/// Each block takes all of a multiprocessor's shared memory, until it is released or some ten seconds pass.
void launch_hog(HogSignals* signals, int blocks, int shared_bytes, cudaStream_t stream);

}  // namespace gemmsmith::cuda

// Other programs' kernels, for products to run beside.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace gemmsmith::cuda {

/// In pinned memory.
struct HogSignals {
  std::uint32_t release;
  std::uint32_t holding[1024];  ///< 1 for each block that runs.
};

/// Each block takes all of a multiprocessor's shared memory, until it is released or some ten seconds pass.
void launch_hog(HogSignals* signals, int blocks, int shared_bytes, cudaStream_t stream);

/// An ordinary kernel that lets some 50 us pass before it writes.
void launch_late_copy(void* to, const void* from, std::size_t bytes, int shared_bytes, cudaStream_t stream);

/// The same, but on Hopper it lets a dependent kernel start at once.
void launch_admitting_copy(void* to, const void* from, std::size_t bytes, cudaStream_t stream);

}  // namespace gemmsmith::cuda

// The kernels that stand around a product. Each runs on the current device.
#pragma once

#include <cstdint>

#include "backends/cuda/common/runtime.hpp"
#include "gemmsmith/dtype.hpp"

namespace gemmsmith::cuda {

/// These start when the stream's earlier kernels have finished, and let no later one start before that.
void launch_spacer(cudaStream_t stream);
void launch_lasting_spacer(cudaStream_t stream);

/// Holds the stream until the host sets `*open`, which is pinned memory, or a few milliseconds have passed.
void launch_gate(const std::uint32_t* open, cudaStream_t stream);

/// A kernel, so that a graph of kernels stays one.
void launch_zero(void* data, std::size_t bytes, cudaStream_t stream);

void launch_silu_and_mul(DType type, std::int64_t rows, std::int64_t columns, const void* in,
                         std::int64_t in_ld, void* out, std::int64_t out_ld, cudaStream_t stream);

}  // namespace gemmsmith::cuda

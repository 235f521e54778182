#include "backends/cuda/common/overlap.cuh"
#include "backends/cuda/grouped/small_kernels.hpp"

namespace gemmsmith::cuda::grouped {
namespace {

constexpr int kThreads = 256;

/// A block takes one token.
__global__ void __launch_bounds__(kThreads, 4)
    copy_tokens(const Spread job, const stages::Routing routing, const std::uint32_t* row_of_slot) {
  admit_next_and_await_previous();
  for (std::int64_t at = sizeof(uint4) * threadIdx.x; at < job.bytes; at += sizeof(uint4) * kThreads) {
    const uint4 values = *reinterpret_cast<const uint4*>(job.tokens + blockIdx.x * job.token_stride + at);
    for (std::uint32_t slot = blockIdx.x * job.top; slot < (blockIdx.x + 1) * job.top; ++slot) {
      const std::uint32_t row = row_of_slot[slot];
      if (routing.expert_of(slot) >= 0)
        *reinterpret_cast<uint4*>(job.rows + row * job.row_stride + at) = values;
    }
  }
}

}  // namespace

void spread(const Spread& job, const Sort& sort, cudaStream_t stream) {
  launch_overlapped(copy_tokens, std::int64_t{sort.slots / job.top}, kThreads, stream, job, sort.routing,
                    sort.row_of_slot);
}

}  // namespace gemmsmith::cuda::grouped

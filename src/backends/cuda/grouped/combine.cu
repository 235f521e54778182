#include "backends/cuda/common/overlap.cuh"
#include "backends/cuda/elementwise/octet.cuh"
#include "backends/cuda/grouped/small_kernels.hpp"
#include "gemmsmith/stages/ptx/control.cuh"

namespace gemmsmith::cuda::grouped {
namespace {

constexpr int kThreads = 128;
constexpr std::uint32_t kNoRow = ~0U;

/// A warp takes 32 octets of one token. Each lane looks up one of its slots, while the product still runs.
template <DType Type>
__global__ void __launch_bounds__(kThreads)
    add_slots(const Combine job, const stages::Divisor blocks_per_token) {
  constexpr int kInFlight = 8;
  const std::uint32_t token = blockIdx.x / blocks_per_token;
  const std::uint32_t column =
      ((blockIdx.x - token * blocks_per_token.value()) * kThreads + threadIdx.x) * kOctet;
  const bool inside = column < job.d.columns;
  const auto* const results = static_cast<const std::uint16_t*>(job.results) + column;
  stages::ptx::let_next_kernel_start();
  Floats sums = {};
#pragma unroll 1
  for (std::uint32_t first = 0; first < job.top; first += kInFlight) {
    const std::uint32_t own = first + threadIdx.x % kInFlight;
    const std::uint32_t slot = token * job.top + min(own, job.top - 1);
    const float weight = job.weighs ? job.routing.weight_of(slot) : 1;
    std::uint32_t row = job.row_of_slot != nullptr ? __ldcg(job.row_of_slot + slot) : slot;
    if (own >= job.top || job.routing.expert_of(slot) < 0) row = kNoRow;
    stages::ptx::wait_for_previous_kernel();
    Octet<Type> octets[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const std::uint32_t from = __shfl_sync(~0U, row, i);
      octets[i] = {};
      if (from != kNoRow && inside)
        octets[i] = *reinterpret_cast<const Octet<Type>*>(results + from * job.results_ld);
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      // A slot without an expert may have any weight, even NaN.
      const float factor = __shfl_sync(~0U, row != kNoRow ? weight : 0, i);
      Floats values;
      octets[i].unpack(values);
#pragma unroll
      for (int j = 0; j < kOctet; ++j) sums[j] = fmaf(factor, values[j], sums[j]);
    }
  }
  Octet<Type> total;
  total.pack(sums);
  if (inside)
    *reinterpret_cast<Octet<Type>*>(static_cast<std::uint16_t*>(job.d.data) + token * job.d.ld + column) =
        total;
}

}  // namespace

void combine(const Combine& job, cudaStream_t stream) {
  const std::int64_t blocks_per_token = stages::ceil_div<std::int64_t>(job.d.columns, kThreads * kOctet);
  launch_overlapped(job.d.type == DType::f16 ? add_slots<DType::f16> : add_slots<DType::bf16>,
                    job.d.rows * blocks_per_token, kThreads, stream, job, stages::Divisor(blocks_per_token));
}

}  // namespace gemmsmith::cuda::grouped

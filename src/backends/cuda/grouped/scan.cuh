// What the kernels that write strips share.
#pragma once

#include <cstdint>

#include "backends/cuda/grouped/strips.hpp"

namespace gemmsmith::cuda::grouped {

/// Replaces each value by that of all threads before this one, combined; 0 is neutral. Every thread calls it.
template <int Count, typename Combine>
GEMMSMITH_DEVICE void scan_block(std::uint32_t (&values)[Count], Combine combine) {
  __shared__ std::uint32_t of_warp[Count][32];
  const std::uint32_t lane = threadIdx.x % 32;
#pragma unroll
  for (std::uint32_t distance = 1; distance < 32; distance *= 2) {
#pragma unroll
    for (std::uint32_t& value : values) {
      const std::uint32_t before = __shfl_up_sync(~0U, value, distance);
      value = combine(value, lane >= distance ? before : 0);
    }
  }
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if (lane == 31) of_warp[i][threadIdx.x / 32] = values[i];
    const std::uint32_t before = __shfl_up_sync(~0U, values[i], 1);
    values[i] = lane != 0 ? before : 0;
  }
  __syncthreads();
#pragma unroll 4
  for (std::uint32_t warp = 0; warp < threadIdx.x / 32; ++warp) {
#pragma unroll
    for (int i = 0; i < Count; ++i) values[i] = combine(values[i], of_warp[i][warp]);
  }
  __syncthreads();
}

/// Each thread takes a run of neighbouring items, so that a scan keeps their order.
struct Share {
  std::uint32_t begin;
  std::uint32_t end;

  GEMMSMITH_DEVICE explicit Share(std::uint32_t items) {
    const std::uint32_t each = stages::ceil_div(items, blockDim.x);
    begin = min(items, threadIdx.x * each);
    end = min(items, begin + each);
  }
};

/// Writes a group's strips from place `first` on.
GEMMSMITH_DEVICE void write_strips(const StripTable& table, std::uint32_t first, Strip strip) {
  const std::uint32_t strips = table.strips_of(strip.rows);
#pragma unroll 1
  for (; strip.index != strips; ++strip.index) table.strips[first + strip.index] = strip;
}

}  // namespace gemmsmith::cuda::grouped

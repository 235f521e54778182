// Where a tile lies in the problem, and a warp in its tile.
#pragma once

#include <type_traits>

#include "backends/cuda/pipelined/instructions.cuh"
#include "backends/cuda/pipelined/params.hpp"

namespace gemmsmith::cuda::pipelined {

namespace ptx = stages::ptx;

/// Adjacent lines of an input. The count may be negative, or reach past the tile.
struct Run {
  std::int32_t first;
  std::int32_t count;
};

struct Patch {
  std::uint32_t batch;
  Run tokens;
  std::int32_t tile_n;

  [[nodiscard]] GEMMSMITH_DEVICE Run columns(const Params& params, int run) const {
    const std::int32_t first = tile_n * params.columns.tile_stride + run * params.columns.run_stride;
    return {first, params.columns.ends[run] - first};
  }
};

template <Tile T>
struct Warp {
  GEMMSMITH_DEVICE static int lane() { return threadIdx.x % 32; }
  GEMMSMITH_DEVICE static int first_line() { return threadIdx.x / 32 % T.warps_n * T.slabs() * 16; }
  GEMMSMITH_DEVICE static int first_token() {
    return threadIdx.x / 32 / T.warps_n % T.warps_m * T.octets() * 8;
  }
  GEMMSMITH_DEVICE static int panel() { return threadIdx.x / 32 / (T.warps_n * T.warps_m) % T.warps_k; }

  /// Without this, ptxas derives a lane's addresses anew in every step.
  GEMMSMITH_DEVICE static std::uint32_t held(std::uint32_t value) { return ptx::held(value, lane()); }
};

template <Tile T>
using Sum = std::conditional_t<T.loop().integer_sums, int, float>;

/// Of each slab and octet, lane 4g + q holds lines g and g + 8, by tokens 2q and 2q + 1.
template <Tile T>
using Sums = Sum<T>[T.slabs()][T.octets()][4];

template <Form F>
using Mma16 = std::conditional_t<F.f16, ptx::MmaF16, ptx::MmaBf16>;

}  // namespace gemmsmith::cuda::pipelined

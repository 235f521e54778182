// A stable counting sort in one launch. Each block counts all slots for itself, and then places its own
// stretch.
#pragma once

#include "backends/cuda/grouped/scan.cuh"
#include "backends/cuda/grouped/small_kernels.hpp"

namespace gemmsmith::cuda::grouped {

/// The launch gives two words of shared memory for each expert.
class Sorter {
 public:
  GEMMSMITH_DEVICE Sorter(const Sort& sort, std::uint32_t block, std::uint32_t blocks)
      : sort_(sort), block_(block), blocks_(blocks) {
    extern __shared__ std::uint32_t counters[];
    before_ = counters;
    others_ = counters + experts_;
    for (std::uint32_t i = threadIdx.x; i < 2 * experts_; i += blockDim.x) counters[i] = 0;
    __syncthreads();
  }

  GEMMSMITH_DEVICE void run() const {
    const std::uint32_t stretch = stages::round_up(stages::ceil_div(sort_.slots, blocks_), 32U);
    const std::uint32_t begin = block_ * stretch;
    const std::uint32_t end = min(sort_.slots, begin + stretch);
    count(begin);
    cut();
    for (std::uint32_t first = begin; first < end; first += blockDim.x) place(first, end);
  }

 private:
  GEMMSMITH_DEVICE void count(std::uint32_t begin) const {
    constexpr int kInFlight = 8;
    const stages::Routing& routing = sort_.routing;
    for (std::uint32_t first = threadIdx.x; first < sort_.slots; first += kInFlight * blockDim.x) {
      std::int64_t ids[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const std::uint32_t slot = first + i * blockDim.x;
        ids[i] = slot < sort_.slots ? routing.id_of(slot) : -1;
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const std::int32_t expert = routing.expert_with(ids[i]);
        if (expert >= 0) atomicAdd((first + i * blockDim.x < begin ? before_ : others_) + expert, 1);
      }
    }
    __syncthreads();
  }

  /// Turns `before_` into each expert's next row for this block. The blocks take turns to write the strips.
  GEMMSMITH_DEVICE void cut() const {
    const Share share(experts_);
    std::uint32_t places[3] = {};
    const auto pass = [&](std::uint32_t rows) {
      for (int i = 0; i < 2; ++i) places[i] += sort_.tables[i].strips_of(rows);
      places[2] += rows;
    };
#pragma unroll 1
    for (std::uint32_t expert = share.begin; expert < share.end; ++expert)
      pass(before_[expert] + others_[expert]);
    scan_block(places, [](std::uint32_t a, std::uint32_t b) { return a + b; });
    const bool writes = threadIdx.x % blocks_ == block_;
#pragma unroll 1
    for (std::uint32_t expert = share.begin; expert < share.end; ++expert) {
      const std::uint32_t rows = before_[expert] + others_[expert];
      for (int i = 0; i < 2; ++i) {
        if (writes) write_strips(sort_.tables[i], places[i], {expert, places[2], rows});
      }
      before_[expert] += places[2];
      pass(rows);
    }
    for (int i = 0; i < 2; ++i) {
      if (writes && threadIdx.x == blockDim.x - 1) *sort_.tables[i].count = places[i];
    }
  }

  /// The warps take their rows in turn.
  GEMMSMITH_DEVICE void place(std::uint32_t first, std::uint32_t end) const {
    const std::uint32_t slot = first + threadIdx.x;
    const std::int32_t expert = slot < end ? sort_.routing.expert_of(slot) : -1;
    const std::uint32_t alike = __match_any_sync(~0U, expert);
    const std::uint32_t rank = __popc(alike & ((1U << threadIdx.x % 32) - 1));
    std::uint32_t row = 0;
#pragma unroll 1
    for (std::uint32_t warp = 0; 32 * warp < min(blockDim.x, end - first); ++warp) {
      __syncthreads();
      if (warp == threadIdx.x / 32 && expert >= 0 && rank == 0)
        row = atomicAdd(before_ + expert, __popc(alike));
    }
    row = __shfl_sync(~0U, row, __ffs(alike) - 1) + rank;
    if (expert < 0) return;
    sort_.slot_of_row[row] = slot;
    sort_.row_of_slot[slot] = row;
  }

  const Sort& sort_;
  const std::uint32_t block_;
  const std::uint32_t blocks_;
  const std::uint32_t experts_ = sort_.routing.experts;
  std::uint32_t* before_;  ///< Each expert has this many slots before the block's stretch,
  std::uint32_t* others_;  ///< and this many more.
};

}  // namespace gemmsmith::cuda::grouped

// A block's jobs. The weights' warp looks them up, a page at a time, and lists them in shared memory for all.
#pragma once

#include <cstdint>

#include "backends/cuda/grouped/params.hpp"
#include "gemmsmith/stages/ptx/memory.cuh"
#include "gemmsmith/stages/sm90/block.cuh"

namespace gemmsmith::cuda::grouped {

using stages::Block;
using stages::Job;
using stages::Tile;
namespace ptx = stages::ptx;

template <Tile T>
GEMMSMITH_DEVICE const Params& params_of(const Block<T>& block) {
  return static_cast<const Params&>(block.params);
}

/// The line of B behind line `index` of a tile. Lines beyond D's edge repeat the last one.
template <Tile T>
GEMMSMITH_DEVICE std::uint32_t line_of(const Block<T>& block, const Job& job, std::uint32_t index) {
  const Params& params = params_of(block);
  const bool is_up = block.gated() && index >= T.n / 2;
  const auto last = static_cast<std::uint32_t>(params.formula.d.columns) - 1;
  return min(job.line + index - (is_up ? T.n / 2 : 0), last) * params.halves.line_step +
         (is_up ? params.halves.up_line : 0);
}

/// Finds the slots of the rows `first`, `first + step` and so on, as far as those are among the next `rows`.
template <int Count>
GEMMSMITH_DEVICE void find_slots(const Sources& sources, std::uint32_t (&slots)[Count], std::uint32_t first,
                                 int step, int rows) {
  const std::uint32_t* const from = sources.slots + first;
  const int listed = sources.slots != nullptr ? rows : 0;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    slots[i] = first + i * step;
    ptx::load(slots[i], from + i * step, i * step < listed);
  }
}

/// Two pages take turns. A page is written over once the weights are a whole page past it, and no other warp
/// can lag that far, since a job takes at least one stage.
struct JobList {
  static constexpr std::uint32_t kPage = 16;
  static_assert(kMostStages + 2 <= kPage);

  struct alignas(16) Entry {
    std::uint32_t token;
    std::uint32_t line;
    std::uint16_t group;
    std::uint8_t tokens;
    std::uint8_t parts;
    std::uint16_t k_begin;
    std::uint16_t k_end;
  };

  Entry entries[2 * kPage];
  std::uint64_t written[2];  ///< Each page has a barrier.
  std::uint32_t jobs;

  template <Tile T>
  GEMMSMITH_DEVICE static JobList& of() {
    static_assert(sizeof(JobList) == stages::kJobListBytes && T.m <= UINT8_MAX);
    constexpr std::uint32_t kPipeline = stages::pipeline_offset(T);
    return *Block<T>::template pointer<JobList>(kPipeline - sizeof(JobList));
  }
  GEMMSMITH_DEVICE std::uint32_t barrier(std::uint32_t page) const {
    return static_cast<std::uint32_t>(__cvta_generic_to_shared(&written[page % 2]));
  }
};

/// All lanes of a warp read it together.
template <Tile T>
class Queue {
 public:
  /// It waits for the first page.
  GEMMSMITH_DEVICE Queue() {
    ptx::wait(list().barrier(0), 0);
    jobs_ = ptx::held(list().jobs);
  }

  [[nodiscard]] GEMMSMITH_DEVICE bool empty() const { return next_ == jobs_; }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t next() const { return next_; }

  GEMMSMITH_DEVICE Job pop() {
    constexpr std::uint32_t kPage = JobList::kPage;
    if (next_ % kPage == 0) ptx::wait(list().barrier(next_ / kPage), next_ / (2 * kPage) % 2);
    ++next_;
    return current();
  }

  /// Reading a job again spares the main loop its registers.
  [[nodiscard]] GEMMSMITH_DEVICE Job current() const {
    const JobList::Entry entry = list().entries[(next_ - 1) % (2 * JobList::kPage)];
    // The shuffles tell ptxas that loops and branches on these are uniform.
    return {.work = {.batch = entry.group,
                     .k_begin = ptx::held(entry.k_begin),
                     .k_end = ptx::held(entry.k_end),
                     .parts = entry.parts},
            .token = entry.token,
            .line = entry.line,
            .tokens = ptx::held(entry.tokens)};
  }

 private:
  GEMMSMITH_DEVICE static JobList& list() { return JobList::of<T>(); }

  std::uint32_t next_ = 0;
  std::uint32_t jobs_;
};

/// Only a worker's first job can be a part, and its neighbours have the others.
GEMMSMITH_DEVICE stages::Work as_part(stages::Work work) {
  work.tile = __clusterIdx().x / work.parts;
  work.slot = work.tile * work.parts;
  work.part = __clusterIdx().x - work.slot;
  return work;
}

/// The one warp that writes the list. Each lane looks up one job.
template <Tile T>
class Scheduler {
 public:
  GEMMSMITH_DEVICE explicit Scheduler(const Block<T>& block)
      : block_(block),
        expert_(block.lane < params().unsorted_slots ? params().routing.expert_of(block.lane) : -1),
        deal_(count_strips() * params().tiling.tiles_n.value(), params().workers, __clusterIdx().x,
              params().tuning.split_k) {
    if (block.lane == 0) JobList::of<T>().jobs = deal_.jobs();
  }

  GEMMSMITH_DEVICE void write_page(std::uint32_t first) const {
    JobList& list = JobList::of<T>();
    if (first < deal_.jobs()) {
      const JobList::Entry entry = look_up(min(first + block_.lane % JobList::kPage, deal_.jobs() - 1));
      if (block_.lane < JobList::kPage) list.entries[first % (2 * JobList::kPage) + block_.lane] = entry;
    }
    ptx::arrive(list.barrier(first / JobList::kPage));
  }

 private:
  [[nodiscard]] GEMMSMITH_DEVICE const Params& params() const { return params_of(block_); }

  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t count_strips() const {
    if (params().unsorted_slots != 0) return __popc(__ballot_sync(~0U, expert_ >= 0));
    return __ldcg(params().tiling.table.count);
  }

  [[nodiscard]] GEMMSMITH_DEVICE Strip strip_at(std::uint32_t index) const {
    if (params().unsorted_slots == 0) {
      const uint4 words = __ldcg(reinterpret_cast<const uint4*>(params().tiling.table.strips) + index);
      return {words.x, words.y, words.z, words.w};
    }
    std::uint32_t used = __ballot_sync(~0U, expert_ >= 0);
#pragma unroll 1
    for (; index != 0; --index) used &= used - 1;
    const std::uint32_t slot = __ffs(used) - 1;
    return {static_cast<std::uint32_t>(__shfl_sync(~0U, expert_, slot)), slot, 1, 0};
  }

  [[nodiscard]] GEMMSMITH_DEVICE JobList::Entry look_up(std::uint32_t job) const {
    const Tiling& tiling = params().tiling;
    const std::uint32_t tile = deal_.tile_of(job, params().workers.value());
    const Strip strip = strip_at(tile / tiling.tiles_n);
    const std::uint32_t parts = deal_.parts_of(job);
    std::uint32_t k_begin = 0;
    std::uint32_t k_end = params().k_steps;
    if (parts > 1) {
      const std::uint32_t part = __clusterIdx().x - tile * parts;
      k_begin = part * k_end / parts;
      k_end = (part + 1) * k_end / parts;
    }
    const Place place = tiling.place(tile, strip, block_.in_cluster.x);
    return {.token = place.first_row,
            .line = place.tile_n * (block_.gated() ? T.n / 2 : T.n),
            .group = static_cast<std::uint16_t>(strip.group),
            .tokens = static_cast<std::uint8_t>(place.rows),
            .parts = static_cast<std::uint8_t>(parts),
            .k_begin = static_cast<std::uint16_t>(k_begin),
            .k_end = static_cast<std::uint16_t>(k_end)};
  }

  const Block<T>& block_;
  std::int32_t expert_;  ///< Without a sort, the lane's slot goes to this one.
  Deal deal_;
};

}  // namespace gemmsmith::cuda::grouped

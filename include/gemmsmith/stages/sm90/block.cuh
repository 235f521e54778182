// A block's place in the grid, its shared memory and its barriers.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/common/schedulers.hpp"
#include "gemmsmith/stages/ptx/barrier.cuh"
#include "gemmsmith/stages/ptx/cluster.cuh"
#include "gemmsmith/stages/ptx/control.cuh"
#include "gemmsmith/stages/ptx/tma.cuh"
#include "gemmsmith/stages/sm90/cursor.cuh"
#include "gemmsmith/stages/sm90/params.hpp"

namespace gemmsmith::stages {

extern __shared__ __align__(1024) std::uint8_t shared_memory[];

/// A piece of the schedule as this block sees it.
struct Job {
  Work work;                 ///< The tile is the whole cluster's, and the K steps are this block's.
  std::uint32_t token;       ///< The block's tile starts at this row of D,
  std::uint32_t line;        ///< and at this column.
  std::uint32_t tokens = 0;  ///< In a grouped tile, this many rows are the group's.
};

template <Tile T>
class Block {
 public:
  const Params& params;
  /// The shuffle makes it a uniform register.
  const std::uint32_t warp = __shfl_sync(~0U, threadIdx.x / 32, 0);
  const std::uint32_t lane = threadIdx.x % 32;
  /// Along M, N and K. The grid is one row of clusters.
  const dim3 in_cluster = {blockIdx.x & (params.tuning.cluster_m - 1), blockIdx.y, blockIdx.z};
  const std::uint32_t rank = __clusterRelativeBlockRank();

  /// Every thread of the block makes one, first thing. The producers go straight on to find their first job.
  GEMMSMITH_DEVICE explicit Block(const Params& kernel_params) : params(kernel_params) {
    if (!is_producer() && ptx::elect_one()) set_up();
    __syncwarp();
    if (params.tuning.cluster_blocks() > 1) ptx::cluster_arrive();
  }

  /// Every warp calls this once, before it touches a barrier.
  GEMMSMITH_DEVICE void await_barriers() const {
    params.tuning.cluster_blocks() > 1 ? ptx::cluster_wait() : ptx::sync_block<T.threads()>();
  }

  /// What is derived from this stays where it is written, and takes up no registers during the main loop.
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t lane_anew() const { return ptx::held(lane, lane); }

  /// A tile has this many tokens and lines of weights.
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t tokens() const {
    return T.narrowings > 0 && T.swapped ? params.columns : T.m;
  }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t lines() const {
    return T.narrowings > 0 && !T.swapped ? params.columns : T.n;
  }

  /// Whether the tile ends before this column of its kernel's.
  [[nodiscard]] GEMMSMITH_DEVICE bool trims_off(std::uint32_t column) const {
    return T.narrowings > 0 && column + 8 * T.narrowings >= T.columns() && column >= params.columns;
  }

  [[nodiscard]] GEMMSMITH_DEVICE bool is_producer() const { return warp >= T.warps(); }
  [[nodiscard]] GEMMSMITH_DEVICE bool gated() const { return T.can_gate() && params.formula.gated(); }

  template <typename Scheduler = StaticScheduler>
  [[nodiscard]] GEMMSMITH_DEVICE auto queue(const Scheduler& scheduler = {}) const {
    if (Scheduler::kReadsDeviceMemory) ptx::wait_for_previous_kernel();
    const std::uint32_t cluster_m = params.tuning.cluster_m;
    return scheduler.queue(params.schedule, blockIdx.x >> (31 - __clz(cluster_m)), tokens() * cluster_m);
  }

  GEMMSMITH_DEVICE Job pop(auto& from) const {
    const Tuning& tuning = params.tuning;
    Work work = from.pop();
    if (tuning.cluster_k > 1) work = slice_of(work, in_cluster.z, params.cluster_k);
    return {work, (work.tile_m * tuning.cluster_m + in_cluster.x) * tokens(),
            (work.tile_n * tuning.cluster_n + in_cluster.y) * (gated() ? T.n / 2 : lines())};
  }

  /// The line of B behind line `index` of a tile. A gated tile is half gate and half up.
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t weight_line(const Job& job, std::uint32_t index) const {
    return job.line + index + (gated() && index >= T.n / 2 ? params.lines / 2 - T.n / 2 : 0);
  }

  /// The same, but lines beyond N repeat the last one.
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t nearest_line(const Job& job, std::uint32_t index) const {
    return min(weight_line(job, index), params.lines - 1);
  }

  /// Returns how many rows of D the job may write, from `token` of its tile on. It may be negative.
  [[nodiscard]] GEMMSMITH_DEVICE int tokens_left(const Job& job, std::uint32_t token) const {
    if (T.grouped) return static_cast<int>(job.tokens - token);
    const int left = static_cast<int>(params.formula.d.rows - job.token);
    return (T.narrowings > 0 && T.swapped ? min(left, static_cast<int>(tokens())) : left) -
           static_cast<int>(token);
  }
  /// The same for the columns of D.
  [[nodiscard]] GEMMSMITH_DEVICE int lines_left(const Job& job, std::uint32_t line) const {
    const int left = static_cast<int>(params.formula.d.columns - job.line);
    return (T.narrowings > 0 && !T.swapped ? min(left, static_cast<int>(lines())) : left) -
           static_cast<int>(line);
  }

  /// The first of this warp's 16 rows in one of its slabs.
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t first_row(std::uint32_t slab) const {
    return 16 * (slab * T.warps() + warp);
  }

  [[nodiscard]] GEMMSMITH_DEVICE static std::uint32_t address(std::uint32_t offset) {
    return static_cast<std::uint32_t>(__cvta_generic_to_shared(shared_memory)) + offset;
  }
  template <typename Type>
  [[nodiscard]] GEMMSMITH_DEVICE static Type* pointer(std::uint32_t offset) {
    return reinterpret_cast<Type*>(shared_memory + offset);
  }

  // `panel` counts from the start of the pipeline.
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t weights_of(std::uint32_t panel) const {
    return kPipeline + panel * lines() * T.weight_line_bytes();
  }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t tokens_of(std::uint32_t panel) const {
    return params.shared.tokens + panel * tokens() * (T.token_panels() * kPanelBytes);
  }
  /// A slot has the tokens' block scales and then the granules', or else a panel's scales for each line.
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t scale_slot(std::uint32_t slot) const {
    return params.shared.scales + slot * kSlotBytes;
  }
  /// Each line has a scale and a bias.
  [[nodiscard]] GEMMSMITH_DEVICE static float2* line_terms() { return pointer<float2>(SharedLayout::kTerms); }
  [[nodiscard]] GEMMSMITH_DEVICE static float* token_factors() {
    return pointer<float>(SharedLayout::kTerms + 8 * T.n);
  }

  [[nodiscard]] GEMMSMITH_DEVICE static std::uint32_t full(std::uint32_t stage) { return address(8 * stage); }
  [[nodiscard]] GEMMSMITH_DEVICE static std::uint32_t empty(std::uint32_t stage) {
    return full(kMaxStages + stage);
  }
  /// Lane i answers to the i-th block that this one shares inputs with.
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t sharers_empty(std::uint32_t stage) const {
    return ptx::address_in_block(empty(stage), in_cluster.z * params.tuning.sharing_blocks() + lane);
  }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t scales_full(std::uint32_t slot) const {
    return address(scale_slot(params.shared.scale_slots) + 16 * slot);
  }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t scales_empty(std::uint32_t slot) const {
    return scales_full(slot) + 8;
  }
  [[nodiscard]] GEMMSMITH_DEVICE static std::uint32_t terms_full() { return empty(kMaxStages); }
  [[nodiscard]] GEMMSMITH_DEVICE static std::uint32_t terms_empty() { return terms_full() + 8; }
  [[nodiscard]] GEMMSMITH_DEVICE static std::uint32_t exchanged(std::uint32_t of_warp) {
    return terms_empty() + 8 + 8 * of_warp;
  }

 private:
  // Barriers count these arrivals. docs/hopper.md draws who waits on which.
  static constexpr int kLanes = 32;
  static constexpr int kLoaders = 2;
  static constexpr int kScaleWarps = T.grouped ? 1 : 2;

  static constexpr int kPipeline = pipeline_offset(T);
  static constexpr int kSlotBytes = T.scale_slot_bytes();
  static_assert(8 * (2 * kMaxStages + 2 + T.warps()) <= SharedLayout::kTerms);

  /// The lanes of a warp can set up barriers only one after another, so the consumer warps share them out.
  GEMMSMITH_DEVICE void set_up() const {
    if (warp == 1 && !T.grouped) ptx::prefetch_map(&params.b_maps.whole);
    if (warp == 2 && !T.grouped)
      ptx::prefetch_map(params.a.edge < params.a.share_lines ? &params.a_maps.edge : &params.a_maps.whole);
#pragma unroll 1
    for (std::uint32_t stage = warp; stage < static_cast<std::uint32_t>(params.tuning.stages);
         stage += T.warps()) {
      ptx::barrier_init(full(stage), (T.grouped ? params.loaders : kLoaders) + T.line_scale_threads());
      ptx::barrier_init(empty(stage), T.warps() * params.tuning.sharing_blocks());
    }
#pragma unroll 1
    for (std::uint32_t slot = warp; T.loop().promotes && slot < params.shared.scale_slots;
         slot += T.warps()) {
      ptx::barrier_init(scales_full(slot), 1 + kLanes);
      ptx::barrier_init(scales_empty(slot), kLanes * T.warps());
    }
    ptx::barrier_init(exchanged(warp), 1);
    if (warp == 3) {
      if (!T.grouped && params.addend_steps != 0) ptx::prefetch_map(&params.c_map);
      ptx::barrier_init(terms_full(), kScaleWarps * kLanes);
      ptx::barrier_init(terms_empty(), kLanes * T.warps());
    }
    ptx::publish_barriers();
  }
};

}  // namespace gemmsmith::stages

// One thread keeps the ring filled with one input.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/block.cuh"

namespace gemmsmith::stages {

template <Tile T, bool Weights>
class Loader {
 public:
  GEMMSMITH_DEVICE explicit Loader(const Block<T>& block) : block_(block) {}

  GEMMSMITH_DEVICE void run() {
    const Tuning& tuning = block_.params.tuning;
    WorkQueue queue = block_.queue();
    Job job = block_.pop(queue);
    if (Weights) prefetch(job);
    if (!Weights || !block_.params.early_weights) ptx::wait_for_previous_kernel();
    while (true) {
      const bool last = queue.empty();
      for (std::uint32_t step = job.work.k_begin; step < job.work.k_end; ++step) {
        load(job, step);
        // Any sooner, and the next kernel's prefetch would not fill the gap between the two.
        if (Weights && last && step + tuning.lead + 1 >= job.work.k_end) ptx::let_next_kernel_start();
      }
      if (last) break;
      job = block_.pop(queue);
    }
    // A block must outlive its neighbours' arrivals on its barriers.
    if (Weights && tuning.sharing_blocks() > 1) {
#pragma unroll 1
      for (int stage = 0; stage < tuning.stages; ++stage) {
        ptx::wait(block_.empty(cursor_.stage), cursor_.phase ^ 1);
        cursor_.advance(tuning.stages);
      }
    }
  }

 private:
  static constexpr std::uint32_t kLines = Weights ? T.n : T.m;
  static constexpr std::uint32_t kPanelK = T.panel_k();

  [[nodiscard]] GEMMSMITH_DEVICE const Feed& feed() const {
    return Weights ? block_.params.b : block_.params.a;
  }
  [[nodiscard]] GEMMSMITH_DEVICE const TensorMap* map() const {
    return Weights ? &block_.params.b_map : &block_.params.a_map;
  }
  /// This block's place among those that share the input.
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t share() const {
    return Weights ? block_.in_cluster.x : block_.in_cluster.y;
  }

  /// Calls `visit(coordinates, offset in the stage)` for each box that this block fetches in a step.
  template <typename Visit>
  GEMMSMITH_DEVICE void for_each_box(const Job& job, std::uint32_t step, Visit visit) const {
    const std::uint32_t panels = block_.params.tuning.panels;
    const std::uint32_t batch = feed().batched ? job.work.batch : 0;
    const std::uint32_t skipped_k = share() * feed().share_k;
#pragma unroll 1
    for (std::uint32_t box = 0; box < feed().boxes; ++box) {
      const std::uint32_t index = share() * feed().share_lines + box * feed().box_lines;
      const std::uint32_t line = Weights ? block_.weight_line(job, index) : job.token + index;
#pragma unroll 1
      for (std::uint32_t panel = 0; panel < panels; ++panel) {
        const std::uint32_t depth = step * panels + panel;
        uint4 at = {depth * kPanelK, line, 0, batch};
        if (T.math == Math::half && feed().transposed) at = {line, depth * kPanelK + skipped_k, 0, batch};
        if (Weights && feed().packed) at = {0, line, depth, batch};
        visit(at, (panel * kLines + index + skipped_k) * kPanelBytes);
      }
    }
  }

  /// L2 is coherent, so this is safe even while the previous kernel writes the weights.
  GEMMSMITH_DEVICE void prefetch(const Job& job) const {
    const std::uint32_t end = min(job.work.k_end, job.work.k_begin + block_.params.tuning.prefetch);
#pragma unroll 1
    for (std::uint32_t step = job.work.k_begin; step < end; ++step) {
      for_each_box(job, step, [&](uint4 at, std::uint32_t) { ptx::prefetch_box(map(), at); });
    }
  }

  GEMMSMITH_DEVICE void load(const Job& job, std::uint32_t step) {
    const Tuning& tuning = block_.params.tuning;
    const std::uint32_t full = block_.full(cursor_.stage);
    const std::uint32_t stage =
        block_.address(Weights ? block_.weights_of(cursor_.stage) : block_.tokens_of(cursor_.stage));
    const auto sharers = static_cast<std::uint16_t>(
        feed().sharers << (block_.rank - share() * (Weights ? 1 : tuning.cluster_m)));
    ptx::wait(block_.empty(cursor_.stage), cursor_.phase ^ 1);
    ptx::arrive_expecting(full, feed().stage_bytes);
    for_each_box(job, step, [&](uint4 at, std::uint32_t offset) {
      if (sharers != 0) {
        ptx::multicast_box(stage + offset, map(), at, full, policy_, sharers);
      } else {
        ptx::load_box(stage + offset, map(), at, full, policy_);
      }
    });
    cursor_.advance(tuning.stages);
  }

  const Block<T>& block_;
  const std::uint64_t policy_ = ptx::cache_policy(feed().evict_first);
  Cursor cursor_;
};

}  // namespace gemmsmith::stages

// One thread keeps the pipeline filled with one input. Its instructions run one after another at some ten
// clocks each, and a narrow tile leaves 200 clocks a step, so all that can be is worked out before the loop.
#pragma once

#include <cstdint>
#include <utility>

#include "gemmsmith/stages/ptx/memory.cuh"
#include "gemmsmith/stages/sm90/block.cuh"

namespace gemmsmith::stages {

template <Tile T, bool Weights, typename Queue>
class Loader {
 public:
  /// The queue must not be empty.
  GEMMSMITH_DEVICE Loader(const Block<T>& block, const Queue& queue) : block_(block), queue_(queue) {}

  /// L2 is coherent, so this is safe even while the previous kernel writes the weights.
  GEMMSMITH_DEVICE void prefetch() const {
    uint4 at = at_;
    const std::uint32_t steps = min(job_.work.k_end - job_.work.k_begin, tuning().prefetch);
#pragma unroll 1
    for (std::uint32_t step = 0; step < steps && part_.map != nullptr; ++step) {
      for_each_box(at, 0, [&](uint4 box, std::uint32_t) { ptx::prefetch_box(part_.map, box); });
    }
  }

  GEMMSMITH_DEVICE void run() {
    if (!Weights || !block_.params.early_weights) ptx::wait_for_previous_kernel();
    while (true) {
      const bool admits_next = Weights && queue_.empty();
      // Any sooner, and the next kernel's prefetch would not fill the gap between the two.
      const std::uint32_t lead =
          Weights ? (admits_next ? tuning().lead : 0) : (block_.params.addend_steps != 0 ? kAddendLead : 0);
      const std::uint32_t steps = job_.work.k_end - job_.work.k_begin;
      std::uint32_t later = min(lead, steps - 1);
#pragma unroll 1
      for (std::uint32_t now = steps - later; now != 0; now = std::exchange(later, 0)) {
        load_steps(now);
        if (admits_next) ptx::let_next_kernel_start();
        if (!Weights && later != 0) prefetch_addend();
      }
      load_addend();
      if (queue_.empty()) break;
      job_ = block_.pop(queue_);
      part_ = part_of_job();
      at_ = origin();
    }
    // A block must outlive its neighbours' arrivals on its barriers.
    if (Weights && tuning().sharing_blocks() > 1) await_consumers();
    if (!Weights && block_.params.relay.chunks != 0) relay();
  }

 private:
  static constexpr std::uint32_t kLineBytes = Weights ? T.weight_line_bytes() : kPanelBytes;

  /// C is drawn into L2 this many steps before the end of its job, since the pipeline alone would not cover
  /// DRAM.
  static constexpr std::uint32_t kAddendLead = 16;

  static constexpr bool kOnePanel = T.most_panels() == 1 && (Weights || T.token_panels() == 1);

  /// That a step takes. Two are those of gate and up.
  enum class Boxes : std::uint8_t { one, one_a_panel, two_a_panel, any };

  struct Part {
    const TensorMap* map;       ///< Null if this block has nothing to fetch.
    std::uint32_t stage_bytes;  ///< This many arrive from all the blocks that share the input.
  };

  [[nodiscard]] GEMMSMITH_DEVICE const Tuning& tuning() const { return block_.params.tuning; }
  [[nodiscard]] GEMMSMITH_DEVICE const TmaLoad& tma() const {
    return Weights ? block_.params.b : block_.params.a;
  }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t tile_lines() const {
    return Weights ? block_.lines() : block_.tokens();
  }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t panel_bytes() const { return tile_lines() * kLineBytes; }
  [[nodiscard]] GEMMSMITH_DEVICE bool transposed() const { return T.loop().transposes && tma().transposed; }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t line_of(std::uint32_t index) const {
    return Weights ? block_.weight_line(job_, index) : job_.token + index;
  }

  /// Lines beyond the edge are left out: their sums are never stored, and TMA is slow to fill in zeros.
  [[nodiscard]] GEMMSMITH_DEVICE Part part_of_job() const {
    const InputMaps& maps = Weights ? block_.params.b_maps : block_.params.a_maps;
    const int lines = max(0, min(static_cast<int>(tile_lines()), static_cast<int>(tma().edge - line_of(0))));
    const int own = lines - static_cast<int>(share_ * tma().share_lines);
    const TensorMap* map = own < static_cast<int>(tma().share_lines) ? &maps.edge : &maps.whole;
    return {own > 0 ? map : nullptr, lines * kLineBytes * tma().panels};
  }

  /// The coordinates of the job's first box.
  [[nodiscard]] GEMMSMITH_DEVICE uint4 origin() const {
    const std::uint32_t depth = job_.work.k_begin * tma().boxes_deep;
    const std::uint32_t line = line_of(share_ * tma().share_lines);
    return {transposed() ? line : depth * tma().next.x,
            transposed() ? depth * tma().next.y + share_ * tma().share_k : line, depth * tma().next.z,
            tma().batched ? job_.work.batch : 0};
  }

  /// Calls `visit(coordinates, offset in the stage)` for each box of one step, and moves `at` to the next.
  template <Boxes Kind = Boxes::any, typename Visit>
  GEMMSMITH_DEVICE void for_each_box(uint4& at, std::uint32_t to, Visit visit) const {
    const std::uint32_t end = to + tma().panels * panel_bytes();
#pragma unroll 1
    do {
      visit(at, to);
      if (Kind == Boxes::two_a_panel)
        visit({at.x, at.y + block_.params.lines / 2, at.z, at.w}, to + T.n / 2 * kLineBytes);
#pragma unroll 1
      for (std::uint32_t box = 1; Kind == Boxes::any && box < tma().boxes; ++box) {
        uint4 beside = at;
        (transposed() ? beside.x : beside.y) = line_of(box * tma().box_lines);
        visit(beside, to + box * tma().box_lines * kLineBytes);
      }
      at = {at.x + tma().next.x, at.y + tma().next.y, at.z + tma().next.z, at.w};
      to += tma().box_panels * panel_bytes();
    } while (Kind != Boxes::one && to != end);
  }

  /// A branch costs as much as the rest of a step, so the usual cases have loops of their own.
  GEMMSMITH_DEVICE void load_steps(std::uint32_t steps) {
    const std::uint16_t sharers = tma().sharers
                                  << (block_.rank - share_ * (Weights ? 1 : tuning().cluster_m));
    const auto alone = [&](uint4 box, std::uint32_t to, std::uint32_t full) {
      ptx::load_box(to, part_.map, box, full, tma().policy);
    };
    const auto for_all = [&](uint4 box, std::uint32_t to, std::uint32_t full) {
      ptx::multicast_box(to, part_.map, box, full, tma().policy, sharers);
    };
    if (part_.map != nullptr && tma().boxes == 1) {
      if (kOnePanel || tma().box_panels == tma().panels)
        return tma().sharers == 0 ? load_steps<Boxes::one>(steps, alone)
                                  : load_steps<Boxes::one>(steps, for_all);
      return tma().sharers == 0 ? load_steps<Boxes::one_a_panel>(steps, alone)
                                : load_steps<Boxes::one_a_panel>(steps, for_all);
    }
    if (Weights && T.can_gate() && part_.map != nullptr && !transposed())
      return load_steps<Boxes::two_a_panel>(steps, alone);
    load_steps<Boxes::any>(steps, [&](uint4 box, std::uint32_t to, std::uint32_t full) {
      if (part_.map != nullptr) tma().sharers == 0 ? alone(box, to, full) : for_all(box, to, full);
    });
  }

  template <Boxes Kind>
  GEMMSMITH_DEVICE void load_steps(std::uint32_t steps, auto load) {
#pragma unroll 1
    do {
      const std::uint32_t full = block_.full(cursor_.place);
      const std::uint32_t stage = first_stage_ + cursor_.place * (tma().panels * panel_bytes());
      ptx::wait(block_.empty(cursor_.place), cursor_.phase ^ 1);
      ptx::arrive_expecting(full, part_.stage_bytes);
      for_each_box<Kind>(at_, stage, [&](uint4 box, std::uint32_t to) { load(box, to, full); });
      cursor_.advance(tuning().stages);
    } while (--steps != 0);
  }

  GEMMSMITH_DEVICE void await_consumers() {
#pragma unroll 1
    for (int stage = 0; stage < tuning().stages - block_.params.kept_stages; ++stage) {
      ptx::wait(block_.empty(cursor_.place), cursor_.phase ^ 1);
      cursor_.advance(tuning().stages);
    }
  }

  /// Any sooner, and these would delay the other blocks' last loads. After the epilogue they would delay the
  /// kernel's end.
  GEMMSMITH_DEVICE void relay() {
    await_consumers();
    const Relay& next = block_.params.relay;
#pragma unroll 1
    for (std::uint32_t chunk = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
         chunk < next.chunks; chunk += gridDim.x * gridDim.y * gridDim.z)
      ptx::prefetch_bytes(ptx::skip_bytes(next.first, chunk, next.stride), Relay::kChunkBytes, kEvictNormal);
  }

  [[nodiscard]] GEMMSMITH_DEVICE uint4 addend_box(std::uint32_t panel) const {
    return {job_.line + panel * kAddendLines, job_.token, 0,
            block_.params.formula.c.batch_stride != 0 ? job_.work.batch : 0};
  }

  GEMMSMITH_DEVICE void prefetch_addend() const {
#pragma unroll 1
    for (int panel = 0; panel < T.addend_panels(); ++panel)
      ptx::prefetch_box(&block_.params.c_map, addend_box(panel));
  }

  /// C takes the tokens' place in its stages, and the weights' stays empty.
  GEMMSMITH_DEVICE void load_addend() {
    const Params& params = block_.params;
    const std::uint32_t panels = params.a.panels;
#pragma unroll 1
    for (std::uint32_t first = 0; first < params.addend_steps * panels; first += panels) {
      const std::uint32_t full = block_.full(cursor_.place);
      const std::uint32_t count = Weights ? 0 : min(panels, T.addend_panels() - first);
      ptx::wait(block_.empty(cursor_.place), cursor_.phase ^ 1);
      ptx::arrive_expecting(full, count * params.addend_bytes);
#pragma unroll 1
      for (std::uint32_t i = 0; i != count; ++i) {
        ptx::load_box(block_.address(block_.tokens_of(0)) + (cursor_.place * panels + i) * panel_bytes(),
                      &params.c_map, addend_box(first + i), full, kEvictNormal);
      }
      cursor_.advance(tuning().stages);
    }
  }

  const Block<T>& block_;
  /// This block's place among those that share the input.
  const std::uint32_t share_ = Weights ? block_.in_cluster.x : block_.in_cluster.y;
  const std::uint32_t first_stage_ = block_.address(Weights ? block_.weights_of(0) : block_.tokens_of(0)) +
                                     share_ * (tma().share_lines + tma().share_k) * kLineBytes;
  Queue queue_;
  Job job_ = block_.pop(queue_);
  Part part_ = part_of_job();
  uint4 at_ = origin();
  Cursor cursor_;
};

}  // namespace gemmsmith::stages

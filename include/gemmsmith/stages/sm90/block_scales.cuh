// FP8's block scales have a small pipeline of their own, each slot of which serves four panels. One TMA box
// can then bring the tokens' scales in either storage order. Copied word by word, they cost a large tile a
// tenth of its speed.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/ptx/memory.cuh"
#include "gemmsmith/stages/sm90/block.cuh"
#include "gemmsmith/stages/sm90/sums.cuh"

namespace gemmsmith::stages {

template <Tile T>
class BlockScaleLoader {
 public:
  /// One warp is enough.
  GEMMSMITH_DEVICE static bool has_work(const Params& params, std::uint32_t turn) {
    return params.scale_blocks != 0 && turn == 0;
  }

  GEMMSMITH_DEVICE BlockScaleLoader(const Block<T>& block, std::uint32_t /*turn*/)
      : block_(block), params_(block.params) {
    if (by_tma() && block.lane == 0) ptx::prefetch_map(&params_.a_scale_map);
  }

  /// A lane takes one panel of a slot, and every eighth token or granule. Panels beyond K hold zeros, and
  /// take the last scales again.
  GEMMSMITH_DEVICE void load(const Job& job) {
    const InputView& b = params_.b_scales;
    const std::uint32_t first = job.work.k_begin * params_.tuning.panels / kSlotPanels * kSlotPanels;
    const float* granules[kGranules / 8];
#pragma unroll
    for (int i = 0; i < kGranules / 8; ++i) {
      const std::uint32_t line = block_.weight_line(job, (8 * i + block_.lane % 8) * T.scale_granule());
      granules[i] =
          static_cast<const float*>(b.data) + b.index(job.work.batch, min(line, params_.lines - 1) / 128, 0);
    }
    prefetch(job, first);
    ptx::wait_for_previous_kernel();
#pragma unroll 1
    for (std::uint32_t panel = first; panel < job.work.k_end * params_.tuning.panels; panel += kSlotPanels) {
      const std::uint32_t slot = block_.address(block_.scale_slot(cursor_.place));
      const std::uint32_t full = block_.scales_full(cursor_.place);
      const std::uint32_t column = min(panel + block_.lane / 8, params_.scale_blocks - 1);
      ptx::wait(block_.scales_empty(cursor_.place), cursor_.phase ^ 1);
      if (ptx::elect_one()) {
        ptx::arrive_expecting(full, by_tma() ? kTokenBytes : 0);
        if (by_tma()) ptx::load_box(slot, &params_.a_scale_map, box_of(job, panel), full, params_.a.policy);
      }
      if (!by_tma()) copy_tokens(job, column, slot);
#pragma unroll
      for (int i = 0; i < kGranules / 8; ++i) {
        const std::uint32_t granule = 8 * i + block_.lane % 8;
        ptx::copy_word_async(slot + kTokenBytes + 4 * (block_.lane / 8 * kGranules + granule),
                             skip(granules[i], column, b.column_stride), granule < T.scale_granules());
      }
      ptx::arrive_after_copies(full);
      cursor_.advance(params_.shared.scale_slots);
    }
  }

 private:
  static constexpr int kTokenBytes = 4 * kSlotPanels * T.m;
  static constexpr int kGranules = round_up(T.scale_granules(), 8);

  [[nodiscard]] GEMMSMITH_DEVICE bool by_tma() const {
    return T.takes_scale_boxes() && params_.scale_path != ScalePath::words;
  }

  /// The first weights may be waiting in the pipeline, so their scales must not have to come from DRAM. Each
  /// lane asks for eight panels' scales of the tile's first or last line.
  GEMMSMITH_DEVICE void prefetch(const Job& job, std::uint32_t first) const {
    const InputView& b = params_.b_scales;
    const std::uint32_t panel = min(first + block_.lane / 2 * 8, job.work.k_end * params_.tuning.panels - 1);
    ptx::prefetch_line(static_cast<const float*>(b.data) +
                       b.index(job.work.batch, block_.nearest_line(job, block_.lane % 2 * (T.n - 1)) / 128,
                               min(panel, params_.scale_blocks - 1)));
  }

  [[nodiscard]] GEMMSMITH_DEVICE uint4 box_of(const Job& job, std::uint32_t panel) const {
    const std::uint32_t batch = params_.a_scales.batch_stride != 0 ? job.work.batch : 0;
    return params_.scale_path == ScalePath::rows ? uint4{panel, job.token, 0, batch}
                                                 : uint4{job.token, panel, 0, batch};
  }

  GEMMSMITH_DEVICE static const void* skip(const void* from, std::uint32_t count, std::int64_t stride) {
    return ptx::skip_bytes(from, 4 * count, static_cast<std::uint32_t>(stride));
  }

  GEMMSMITH_DEVICE void copy_tokens(const Job& job, std::uint32_t column, std::uint32_t slot) const {
    const InputView& a = params_.a_scales;
    const int tokens = min(T.m, static_cast<int>(params_.formula.d.rows - job.token));
    const float* from = static_cast<const float*>(a.data) + a.index(job.work.batch, job.token, column);
#pragma unroll 1
    for (int token = block_.lane % 8; token < tokens; token += 8)
      ptx::copy_word_async(slot + 4 * (block_.lane / 8 * T.m + token), skip(from, token, a.row_stride));
  }

  const Block<T>& block_;
  const Params& params_;
  Cursor cursor_;
};

/// A thread's scales for one slab of one panel.
template <Tile T>
struct PanelScales {
  float tokens[T.swapped ? T.m / 4 : 2];
  float granules[T.swapped ? 1 : round_up(T.scale_granules(), 4)];

  /// Returns the scale of element `i` of the slab.
  [[nodiscard]] GEMMSMITH_DEVICE float of(int i) const {
    return T.swapped ? tokens[i / 4 * 2 + i % 2] * granules[0]
                     : tokens[i / 2 % 2] * granules[column_of_element(i) / T.scale_granule()];
  }
};

/// Its instructions take issue slots from the other warpgroup's additions, so each address is the sum of a
/// thread's constant and a uniform register that only steps on.
template <Tile T>
class BlockScaleReader {
 public:
  GEMMSMITH_DEVICE explicit BlockScaleReader(const Block<T>& block) : block_(block) {
    const bool by_rows = T.takes_scale_boxes() && block.params.scale_path == ScalePath::rows;
    panel_step_ = T.takes_scale_boxes() ? ptx::held(by_rows ? 4 : 4 * T.m) : 4 * T.m;
#pragma unroll
    for (int i = 0; i < 2 * T.slabs(); ++i) {
      const std::uint32_t row = block.first_row(i / 2) + i % 2 * 8 + block.lane / 4;
      rows_[i] = T.swapped ? row / T.scale_granule() * 4 : row * (by_rows ? 4 * kSlotPanels : 4);
      if (T.takes_scale_boxes()) rows_[i] = ptx::held(rows_[i], block.lane);
    }
  }

  GEMMSMITH_DEVICE void begin_job(std::uint32_t first_panel) {
    const std::uint32_t skipped = first_panel % kSlotPanels;
    const std::uint32_t slot = block_.address(block_.scale_slot(cursor_.place));
    tokens_ = slot + skipped * panel_step_;
    granules_ = slot + 4 * kSlotPanels * T.m + skipped * kGranuleStep;
    left_ = kSlotPanels - skipped;
    ptx::wait(block_.scales_full(cursor_.place), cursor_.phase);
  }
  GEMMSMITH_DEVICE void end_job() {
    // Every lane, since an arrival orders only its own thread's reads.
    ptx::arrive(block_.scales_empty(cursor_.place));
    cursor_.advance(block_.params.shared.scale_slots);
  }

  /// For each slab of each panel in turn. `more` says that the job has a further panel.
  GEMMSMITH_DEVICE void read(int slab, bool more, PanelScales<T>& scales) {
    if constexpr (T.swapped) {
#pragma unroll
      for (int i = 0; i < T.m; i += 8)
        ptx::load_shared<2>(tokens_ + 4 * i + block_.lane % 4 * 8, scales.tokens + i / 4);
      ptx::load_shared<1>(granules_ + rows_[2 * slab], scales.granules);
    } else {
      ptx::load_shared<1>(tokens_ + rows_[2 * slab], scales.tokens);
      ptx::load_shared<1>(tokens_ + rows_[2 * slab + 1], scales.tokens + 1);
#pragma unroll
      for (int i = 0; i < T.scale_granules() && slab == 0; i += 4)
        ptx::load_shared<4>(granules_ + 4 * i, scales.granules + i);
    }
    if (slab == T.slabs() - 1) next_panel(more);
  }

  GEMMSMITH_DEVICE void next_panel(bool more) {
    tokens_ += panel_step_;
    granules_ += kGranuleStep;
    if (__builtin_expect(--left_ == 0 && more, false)) {
      end_job();
      begin_job(0);
    }
  }

 private:
  static constexpr std::uint32_t kGranuleStep = 4 * round_up(T.scale_granules(), 8);

  const Block<T>& block_;
  std::uint32_t rows_[2 * T.slabs()];  ///< Where the scales of this thread's rows lie within a panel's.
  std::uint32_t panel_step_;
  Cursor cursor_;
  std::uint32_t tokens_ = 0;  ///< The next panel's scales lie at these two addresses.
  std::uint32_t granules_ = 0;
  std::uint32_t left_ = 0;  ///< The slot has this many more panels.
};

}  // namespace gemmsmith::stages

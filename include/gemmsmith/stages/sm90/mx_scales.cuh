// MXFP4's scales travel in the stages of their weights. Two warps take the steps in turn: beside busy
// consumers, one alone gets too few issue slots to keep up.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/ptx/memory.cuh"
#include "gemmsmith/stages/sm90/block.cuh"

namespace gemmsmith::stages {

/// The four scales at byte `offset % 4` of two words. Blocks beyond the `left` of K hold zeros, and take a
/// scale of 1.
GEMMSMITH_DEVICE std::uint32_t shifted_mx_scales(std::uint32_t low, std::uint32_t high, std::uint32_t offset,
                                                 int left) {
  const std::uint32_t beyond = __funnelshift_lc(0, ~0U, 8 * max(0, left));
  return (__funnelshift_r(low, high, 8 * offset) & ~beyond) | (0x7F7F7F7F & beyond);
}

template <Tile T>
class MxScaleLoader {
 public:
  GEMMSMITH_DEVICE static bool has_work(const Params& /*params*/, std::uint32_t /*turn*/) { return true; }

  GEMMSMITH_DEVICE MxScaleLoader(const Block<T>& block, std::uint32_t turn)
      : block_(block), params_(block.params), skipped_(turn), cursor_{turn} {}

  GEMMSMITH_DEVICE void load(const Job& job) {
    params_.scale_rows == ScaleRows::scattered ? gather_bytes(job) : load_rows(job);
  }

 private:
  static constexpr int kLines = T.n / 32;

  /// Calls `fill(panel of K, offset in shared memory)` for this warp's steps of the job, as the stages come
  /// free.
  template <bool Async, typename Fill>
  GEMMSMITH_DEVICE void for_each_panel(const Job& job, Fill fill) {
    const std::uint32_t panels = params_.tuning.panels;
    // The stages of C count this warp's arrivals too.
    const std::uint32_t end = job.work.k_end + params_.addend_steps;
    std::uint32_t step = job.work.k_begin + skipped_;
#pragma unroll 1
    for (; step < end; step += 2) {
      ptx::wait(block_.empty(cursor_.place), cursor_.phase ^ 1);
#pragma unroll 1
      for (std::uint32_t panel = 0; panel < panels && step < job.work.k_end; ++panel)
        fill(step * panels + panel, block_.scale_slot(cursor_.place * panels + panel) + 4 * block_.lane);
      Async ? ptx::arrive_after_copies(block_.full(cursor_.place)) : ptx::arrive(block_.full(cursor_.place));
      cursor_.advance(params_.tuning.stages);
      cursor_.advance(params_.tuning.stages);
    }
    skipped_ = step - end;
  }

  GEMMSMITH_DEVICE void load_rows(const Job& job) {
    const InputView& b = params_.b_scales;
    const auto* start = static_cast<const std::uint8_t*>(b.data) + b.index(job.work.batch, 0, 0);
    const std::uint32_t skew = reinterpret_cast<std::uintptr_t>(start) % 4;
    start -= skew;
    std::uint32_t offsets[kLines];
#pragma unroll
    for (int i = 0; i < kLines; ++i)
      offsets[i] = skew + block_.nearest_line(job, 32 * i + block_.lane) * b.row_stride;
    if (!params_.early_scales) {
      // L2 is coherent, so this is safe even while the previous kernel writes the scales.
      const std::uint8_t* column = start + 4 * job.work.k_begin * params_.tuning.panels;
#pragma unroll
      for (int i = 0; i < kLines; ++i) ptx::prefetch_line(ptx::skip_bytes(column, 1, offsets[i]));
      ptx::wait_for_previous_kernel();
    }
    params_.scale_rows == ScaleRows::aligned ? copy_words(job, start, offsets)
                                             : shift_words(job, start, offsets);
  }

  /// Panels beyond K hold zeros, and take the last scales again.
  GEMMSMITH_DEVICE void copy_words(const Job& job, const std::uint8_t* start,
                                   const std::uint32_t (&offsets)[kLines]) {
    for_each_panel<true>(job, [&](std::uint32_t panel, std::uint32_t offset) {
      const std::uint8_t* column = start + min(4 * panel, params_.scale_blocks - 4);
#pragma unroll
      for (int i = 0; i < kLines; ++i)
        ptx::copy_word_async(block_.address(offset) + 128 * i, ptx::skip_bytes(column, 1, offsets[i]));
    });
  }

  /// A panel's four scales may straddle two words, as with K = 2880.
  GEMMSMITH_DEVICE void shift_words(const Job& job, const std::uint8_t* start,
                                    const std::uint32_t (&offsets)[kLines]) {
    constexpr int kAtOnce = kLines > 4 ? 2 : kLines;
    for_each_panel<false>(job, [&](std::uint32_t panel, std::uint32_t offset) {
      const int left = static_cast<int>(params_.scale_blocks - 4 * panel);
#pragma unroll
      for (int first = 0; first < kLines; first += kAtOnce) {
        // Otherwise ptxas keeps each line's address, and runs out of registers.
        const std::uint32_t column = ptx::held(4 * panel);
        std::uint32_t words[kAtOnce][2] = {};
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          const std::uint32_t at = offsets[first + i] + column;
          const std::uint8_t* from = ptx::skip_bytes(start, at / 4, 4);
          ptx::load_ahead(words[i][0], from, left > 0);
          ptx::load_ahead(words[i][1], from + 4, left + static_cast<int>(at % 4) > 4);
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          block_.template pointer<std::uint32_t>(offset)[32 * (first + i)] =
              shifted_mx_scales(words[i][0], words[i][1], offsets[first + i] + column, left);
        }
      }
    });
  }

  /// This takes scales that lie in any other way.
  GEMMSMITH_DEVICE void gather_bytes(const Job& job) {
    const InputView& b = params_.b_scales;
    ptx::wait_for_previous_kernel();
    for_each_panel<false>(job, [&](std::uint32_t panel, std::uint32_t offset) {
#pragma unroll 1
      for (int i = 0; i < T.n; i += 32) {
        const auto* from = static_cast<const std::uint8_t*>(b.data) +
                           b.index(job.work.batch, block_.nearest_line(job, i + block_.lane), 4 * panel);
        std::uint32_t word = 0;
#pragma unroll
        for (int code = 0; code < 4; ++code) {
          // Blocks beyond K hold zeros, and take a scale of 1.
          word |= (4 * panel + code < params_.scale_blocks ? from[code * b.column_stride] : 127)
                  << (8 * code);
        }
        block_.template pointer<std::uint32_t>(offset)[i] = word;
      }
    });
  }

  const Block<T>& block_;
  const Params& params_;
  std::uint32_t skipped_;  ///< It is 1 if the other warp has the next job's first step.
  Cursor cursor_;
};

}  // namespace gemmsmith::stages

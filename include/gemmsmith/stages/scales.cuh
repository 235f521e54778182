// Two warps bring scales and biases into shared memory, so that no consumer waits for global memory. They
// take MXFP4's steps in turn: beside busy consumers, one alone gets too few issue slots to keep up.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/block_scales.cuh"

namespace gemmsmith::stages {

template <Tile T>
class ScaleLoader {
 public:
  /// `turn` is 0 or 1.
  GEMMSMITH_DEVICE ScaleLoader(const Block<T>& block, std::uint32_t turn)
      : block_(block), params_(block.params), turn_(turn), skipped_(turn), cursor_{turn} {}

  GEMMSMITH_DEVICE void run() {
    const bool along_k =
        T.math == Math::mxfp4 || (T.math == Math::fp8 && params_.scale_blocks != 0 && turn_ == 0);
    if (!along_k && !params_.has_terms) return;
    BlockScaleLoader<T> block_scales(block_);
    std::uint32_t phase = 0;
    for (WorkQueue queue = block_.queue(); !queue.empty(); phase ^= 1) {
      const Job job = block_.pop(queue);
      if constexpr (T.math == Math::mxfp4) {
        params_.whole_scale_words ? copy_mx_scales(job) : gather_mx_scales(job);
      } else if (along_k) {
        block_scales.load(job);
      }
      if (params_.has_terms) load_terms(job, phase);
    }
    // Copies that are still under way need their thread.
    if (along_k) ptx::wait_for_copies();
  }

 private:
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t line_of(const Job& job, std::uint32_t index) const {
    return min(block_.weight_line(job, index), params_.lines - 1);
  }

  /// Calls `fill(panel of K, offset in shared memory)` for this warp's steps of the job, as the stages come
  /// free.
  template <bool Async, typename Fill>
  GEMMSMITH_DEVICE void for_each_panel(const Job& job, Fill fill) {
    const std::uint32_t panels = params_.tuning.panels;
    std::uint32_t step = job.work.k_begin + skipped_;
#pragma unroll 1
    for (; step < job.work.k_end; step += 2) {
      ptx::wait(block_.empty(cursor_.place), cursor_.phase ^ 1);
      std::uint32_t panel = 0;
#pragma unroll 1
      do {
        fill(step * panels + panel, block_.scale_slot(cursor_.place * panels + panel) + 4 * block_.lane);
      } while (++panel < panels);
      Async ? ptx::arrive_after_copies(block_.full(cursor_.place)) : ptx::arrive(block_.full(cursor_.place));
      cursor_.advance(params_.tuning.stages);
      cursor_.advance(params_.tuning.stages);
    }
    skipped_ = step - job.work.k_end;
  }

  /// Panels beyond K hold zeros, and take the last scales again.
  GEMMSMITH_DEVICE void copy_mx_scales(const Job& job) {
    const InputView& b = params_.b_scales;
    const auto* from = static_cast<const std::uint8_t*>(b.data) + b.index(job.work.batch, 0, 0);
    std::uint32_t offsets[T.n / 32];
#pragma unroll
    for (int i = 0; i < T.n / 32; ++i) offsets[i] = line_of(job, 32 * i + block_.lane) * b.row_stride;
    if (!params_.early_scales) {
      // L2 is coherent, so this is safe even while the previous kernel writes the scales.
      const std::uint32_t panel = job.work.k_begin * params_.tuning.panels;
      const std::uint8_t* column = from + min(4 * panel, params_.scale_blocks - 4);
#pragma unroll
      for (int i = 0; i < T.n / 32; ++i) ptx::prefetch_line(ptx::skip_bytes(column, 1, offsets[i]));
      ptx::wait_for_previous_kernel();
    }
    for_each_panel<true>(job, [&](std::uint32_t panel, std::uint32_t offset) {
      const std::uint8_t* column = from + min(4 * panel, params_.scale_blocks - 4);
#pragma unroll
      for (int i = 0; i < T.n / 32; ++i)
        ptx::copy_word_async(block_.address(offset) + 128 * i, ptx::skip_bytes(column, 1, offsets[i]));
    });
  }

  /// Byte by byte, for scales that lie in any other way.
  GEMMSMITH_DEVICE void gather_mx_scales(const Job& job) {
    const InputView& b = params_.b_scales;
    ptx::wait_for_previous_kernel();
    for_each_panel<false>(job, [&](std::uint32_t panel, std::uint32_t offset) {
#pragma unroll 1
      for (int i = 0; i < T.n; i += 32) {
        const auto* from = static_cast<const std::uint8_t*>(b.data) +
                           b.index(job.work.batch, line_of(job, i + block_.lane), 4 * panel);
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

  /// One warp takes the lines and one the tokens, since a short product is over after two trips to DRAM.
  GEMMSMITH_DEVICE void load_terms(const Job& job, std::uint32_t phase) const {
    const Formula<float>& formula = params_.formula;
    const std::uint32_t batch = job.work.batch;
    if (turn_ == 0 && formula.b_scale.data != nullptr) {
      ptx::prefetch_line(formula.b_scale.data + batch * formula.b_scale.batch_stride +
                         line_of(job, block_.lane * (T.n - 1) / 31) * formula.b_scale.stride);
    }
    ptx::wait_for_previous_kernel();
    ptx::wait(block_.terms_empty(), phase ^ 1);
    if (turn_ == 0) {
#pragma unroll 2
      for (std::uint32_t index = block_.lane; index < T.n; index += 32) {
        const std::uint32_t line = line_of(job, index);
        block_.line_terms()[index] = {formula.b_scale.at(batch, line), formula.bias.at(batch, line)};
      }
    } else {
#pragma unroll 2
      for (std::uint32_t index = block_.lane; index < T.m; index += 32) {
        const std::uint32_t token = min(job.token + index, static_cast<std::uint32_t>(formula.d.rows) - 1);
        block_.token_factors()[index] = formula.row_factor(batch, token);
      }
    }
    ptx::arrive(block_.terms_full());
  }

  const Block<T>& block_;
  const Params& params_;
  const std::uint32_t turn_;
  std::uint32_t skipped_;  ///< 1 if the other warp has the next job's first step.
  Cursor cursor_;
};

}  // namespace gemmsmith::stages

// One warp brings scales and biases into shared memory, so that no consumer waits for global memory.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/block.cuh"
#include "gemmsmith/stages/ptx/memory.cuh"

namespace gemmsmith::stages {

template <Tile T>
class ScaleLoader {
 public:
  GEMMSMITH_DEVICE explicit ScaleLoader(const Block<T>& block) : block_(block), params_(block.params) {}

  GEMMSMITH_DEVICE void run() {
    const bool along_k = T.math == Math::mxfp4 || (T.math == Math::fp8 && params_.scale_blocks != 0);
    if (!along_k && !params_.has_terms) return;
    std::uint32_t phase = 0;
    for (WorkQueue queue = block_.queue(); !queue.empty(); phase ^= 1) {
      const Job job = block_.pop(queue);
      if constexpr (T.math == Math::mxfp4) {
        params_.whole_scale_words ? copy_mx_scales(job) : gather_mx_scales(job);
      } else if (along_k) {
        copy_block_scales(job);
      }
      if (params_.has_terms) load_terms(job, phase);
    }
    // Copies that are still under way need their thread.
    if (along_k) ptx::wait_for_copies();
  }

 private:
  static constexpr std::uint32_t kGranule = T.scale_granule();

  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t line_of(const Job& job, std::uint32_t index) const {
    return min(block_.weight_line(job, index), params_.lines - 1);
  }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t first_panel(const Job& job) const {
    return job.work.k_begin * params_.tuning.panels;
  }

  /// Calls `fill(offset in shared memory)` for each panel of the job, as the stages come free.
  template <bool Async, typename Fill>
  GEMMSMITH_DEVICE void for_each_panel(const Job& job, Fill fill) {
#pragma unroll 1
    for (std::uint32_t step = job.work.k_begin; step < job.work.k_end; ++step) {
      ptx::wait(block_.empty(cursor_.place), cursor_.phase ^ 1);
#pragma unroll 1
      for (int panel = 0; panel < params_.tuning.panels; ++panel)
        fill(block_.scales_of(cursor_.place * params_.tuning.panels + panel) + 4 * block_.lane);
      Async ? ptx::arrive_after_copies(block_.full(cursor_.place)) : ptx::arrive(block_.full(cursor_.place));
      cursor_.advance(params_.tuning.stages);
    }
  }

  /// Word by word, which suits any layout: a gather from row-major scales finds its neighbours in L1.
  GEMMSMITH_DEVICE void copy_block_scales(const Job& job) {
    const InputView& a = params_.a_scales;
    const InputView& b = params_.b_scales;
    const int lane = static_cast<int>(block_.lane);
    const int tokens = min(T.m, static_cast<int>(params_.formula.d.rows) - static_cast<int>(job.token));
    const float* of_token =
        static_cast<const float*>(a.data) + a.index(job.work.batch, job.token + lane, first_panel(job));
    const float* of_granule = static_cast<const float*>(b.data) +
                              b.index(job.work.batch, line_of(job, lane * kGranule) / 128, first_panel(job));
    int left = static_cast<int>(params_.scale_blocks - first_panel(job));
    ptx::prefetch_line(of_granule);
    ptx::wait_for_previous_kernel();
    for_each_panel<true>(job, [&](std::uint32_t offset) {
      const std::uint32_t to = block_.address(offset);
      const std::uint32_t bytes = left-- > 0 ? 4 : 0;
#pragma unroll
      for (int first = 0; first < T.m; first += 32) {
        if (first + lane < tokens)
          ptx::copy_word_async(to + 4 * first, of_token + first * a.row_stride, bytes);
      }
      if (lane < T.n / kGranule) ptx::copy_word_async(to + 4 * T.m, of_granule, bytes);
      if (left > 0) {
        of_token += a.column_stride;
        of_granule += b.column_stride;
      }
    });
  }

  GEMMSMITH_DEVICE void copy_mx_scales(const Job& job) {
    const InputView& b = params_.b_scales;
    const auto* from =
        static_cast<const std::uint8_t*>(b.data) + b.index(job.work.batch, 0, 4 * first_panel(job));
    std::uint32_t offsets[T.n / 32];
#pragma unroll
    for (int i = 0; i < T.n / 32; ++i) offsets[i] = line_of(job, 32 * i + block_.lane) * b.row_stride;
    int left = static_cast<int>(params_.scale_blocks - 4 * first_panel(job));
    if (!params_.early_weights) ptx::wait_for_previous_kernel();
    for_each_panel<true>(job, [&](std::uint32_t offset) {
#pragma unroll
      for (int i = 0; i < T.n / 32; ++i)
        ptx::copy_word_async(block_.address(offset) + 128 * i, from + offsets[i], max(0, min(4, left)));
      left -= 4;
      if (left > 0) from += 4;
    });
  }

  /// Byte by byte, for scales that lie in any other way.
  GEMMSMITH_DEVICE void gather_mx_scales(const Job& job) {
    const InputView& b = params_.b_scales;
    std::uint32_t first = 4 * first_panel(job);
    ptx::wait_for_previous_kernel();
    for_each_panel<false>(job, [&](std::uint32_t offset) {
#pragma unroll 1
      for (int i = 0; i < T.n; i += 32) {
        const auto* from = static_cast<const std::uint8_t*>(b.data) +
                           b.index(job.work.batch, line_of(job, i + block_.lane), first);
        std::uint32_t word = 0;
#pragma unroll
        for (int code = 0; code < 4; ++code) {
          if (first + code < params_.scale_blocks) word |= from[code * b.column_stride] << (8 * code);
        }
        block_.template pointer<std::uint32_t>(offset)[i] = word;
      }
      first += 4;
    });
  }

  GEMMSMITH_DEVICE void load_terms(const Job& job, std::uint32_t phase) const {
    const Formula<float>& formula = params_.formula;
    const std::uint32_t batch = job.work.batch;
    ptx::wait_for_previous_kernel();
    ptx::wait(block_.terms_empty(), phase ^ 1);
#pragma unroll 2
    for (std::uint32_t index = block_.lane; index < T.n; index += 32) {
      const std::uint32_t line = line_of(job, index);
      block_.line_terms()[index] = {formula.b_scale.at(batch, line), formula.bias.at(batch, line)};
    }
#pragma unroll 2
    for (std::uint32_t index = block_.lane; index < T.m; index += 32) {
      const std::uint32_t token = min(job.token + index, static_cast<std::uint32_t>(formula.d.rows) - 1);
      block_.token_factors()[index] = formula.row_factor(batch, token);
    }
    ptx::arrive(block_.terms_full());
  }

  const Block<T>& block_;
  const Params& params_;
  Cursor cursor_;
};

}  // namespace gemmsmith::stages

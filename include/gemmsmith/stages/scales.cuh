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
    const bool block_scaled = T.math == Math::fp8 && params_.scale_blocks != 0;
    if (!block_scaled && !params_.has_terms) return;
    std::uint32_t phase = 0;
    for (WorkQueue queue = block_.queue(); !queue.empty(); phase ^= 1) {
      const Job job = block_.pop(queue);
      if (block_scaled)
        ptx::prefetch_line(weight_scales(job) +
                           job.work.k_begin * params_.tuning.panels * params_.b_scales.column_stride);
      ptx::wait_for_previous_kernel();
      if (block_scaled) load_block_scales(job);
      if (params_.has_terms) load_terms(job, phase);
    }
    // Copies that are still under way need their thread.
    if (block_scaled) asm volatile("cp.async.wait_all;" ::: "memory");
  }

 private:
  static constexpr std::uint32_t kGranule = T.scale_granule();

  /// The scales of the granule that this lane copies.
  [[nodiscard]] GEMMSMITH_DEVICE const float* weight_scales(const Job& job) const {
    const std::uint32_t line = min(block_.weight_line(job, block_.lane * kGranule), params_.lines - 1);
    return static_cast<const float*>(params_.b_scales.data) +
           params_.b_scales.index(job.work.batch, line / 128, 0);
  }

  /// Word by word, which suits any layout: a gather from row-major scales finds its neighbours in L1.
  GEMMSMITH_DEVICE void load_block_scales(const Job& job) {
    const InputView& a = params_.a_scales;
    const std::uint32_t lane = block_.lane;
    const float* of_token = static_cast<const float*>(a.data) + a.index(job.work.batch, job.token + lane, 0);
    const float* of_weights = weight_scales(job);
    const int tokens = min(T.m, static_cast<int>(params_.formula.d.rows) - static_cast<int>(job.token));
    std::uint32_t depth = job.work.k_begin * params_.tuning.panels;
    for (std::uint32_t step = job.work.k_begin; step < job.work.k_end; ++step) {
      ptx::wait(block_.empty(cursor_.stage), cursor_.phase ^ 1);
#pragma unroll 1
      for (int panel = 0; panel < params_.tuning.panels; ++panel, ++depth) {
        const bool inside = depth < params_.scale_blocks;
        const std::uint32_t column = inside ? depth : 0;
        const std::uint32_t to = block_.address(block_.scales_of(cursor_.stage, panel)) + 4 * lane;
        const float* from = of_token + column * a.column_stride;
#pragma unroll
        for (int first = 0; first < T.m; first += 32, from += 32 * a.row_stride) {
          if (first + static_cast<int>(lane) < tokens) ptx::copy_word_async(to + 4 * first, from, inside);
        }
        if (lane < T.n / kGranule) {
          ptx::copy_word_async(to + 4 * T.m, of_weights + column * params_.b_scales.column_stride, inside);
        }
      }
      ptx::arrive_after_copies(block_.full(cursor_.stage));
      cursor_.advance(params_.tuning.stages);
    }
  }

  GEMMSMITH_DEVICE void load_terms(const Job& job, std::uint32_t phase) const {
    const Formula<float>& formula = params_.formula;
    const std::uint32_t batch = job.work.batch;
    ptx::wait(block_.terms_empty(), phase ^ 1);
#pragma unroll 2
    for (std::uint32_t index = block_.lane; index < T.n; index += 32) {
      const std::uint32_t line = min(block_.weight_line(job, index), params_.lines - 1);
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

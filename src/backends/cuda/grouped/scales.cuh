// One warp brings a group's scales and biases to where the dense kernels' loops and epilogue read them.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/cuda/grouped/queue.cuh"
#include "gemmsmith/stages/sm90/loop.cuh"
#include "gemmsmith/stages/sm90/mx_scales.cuh"
#include "gemmsmith/stages/sm90/scale_words.cuh"

namespace gemmsmith::cuda::grouped {

template <Tile T>
class ScaleLoader {
 public:
  GEMMSMITH_DEVICE explicit ScaleLoader(const Block<T>& block) : block_(block), params_(params_of(block)) {}

  GEMMSMITH_DEVICE void run() {
    if (!T.loop().dequantizes && params_.scale_blocks == 0 && !params_.has_terms) return;
    if (!params_.follows_product) ptx::wait_for_previous_kernel();
    for (Queue<T> queue; !queue.empty();) {
      const std::uint32_t phase = queue.next() % 2;
      const Job job = queue.pop();
      if constexpr (T.loop().converts_scales) {
        words_.load(job, [&](std::uint32_t index) { return scale_line_of(job, index); });
      } else if constexpr (T.loop().dequantizes) {
        load_mx_scales(job);
      } else if constexpr (T.loop().promotes) {
        if (params_.scale_blocks != 0) load_block_scales(job);
      }
      if (params_.has_terms) load_terms(job, phase);
    }
    ptx::wait_for_copies();
  }

 private:
  static constexpr int kLines = T.n / 32;  ///< A lane takes this many lines, and this many tokens.
  static constexpr int kTokens = stages::ceil_div(T.m, 32);

  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t own(int i) const { return 32 * i + block_.lane; }

  /// Blocks of several lines count as if the up projection began after its padding.
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t scale_line_of(const Job& job, std::uint32_t index) const {
    return line_of(block_, job, index) + (index >= T.n / 2 ? params_.halves.up_padding : 0);
  }

  /// A row of scales may start at any byte, as with K = 2880. So whole words pass through registers, for
  /// several panels at once, and are shifted there.
  GEMMSMITH_DEVICE void load_mx_scales(const Job& job) {
    constexpr int kPanels = 16 / kLines;
    const stages::InputView& b = params_.b_scales;
    const auto start = reinterpret_cast<std::uintptr_t>(b.data) + job.work.batch * b.batch_stride;
    const auto* const words = reinterpret_cast<const std::uint32_t*>(start / 4 * 4);
    const std::uint32_t panels = params_.tuning.panels;
    std::uint32_t offsets[kLines];
#pragma unroll
    for (int i = 0; i < kLines; ++i)
      offsets[i] = start % 4 + 4 * job.work.k_begin * panels +
                   line_of(block_, job, own(i)) * static_cast<std::uint32_t>(b.row_stride);
#pragma unroll 1
    for (std::uint32_t first = job.work.k_begin * panels; first < job.work.k_end * panels; first += kPanels) {
      const int left = static_cast<int>(params_.scale_blocks - 4 * first);
      std::uint32_t loaded[kLines][kPanels + 1] = {};
#pragma unroll
      for (int i = 0; i < kLines; ++i) {
        const std::uint32_t* const from = ptx::skip_bytes(words, offsets[i] / 4, 4);
        offsets[i] += 4 * kPanels;
#pragma unroll
        for (int word = 0; word <= kPanels; ++word)
          ptx::load_ahead(loaded[i][word], from + word, 4 * word < left + static_cast<int>(offsets[i] % 4));
      }
#pragma unroll
      for (int panel = 0; panel < kPanels; ++panel) {
        if (first + panel == job.work.k_end * panels) break;
        const std::uint32_t in_stage = (first + panel) & (panels - 1);
        if (in_stage == 0) ptx::wait(block_.empty(cursor_.place), cursor_.phase ^ 1);
        auto* const to =
            block_.template pointer<std::uint32_t>(block_.scale_slot(cursor_.place * panels + in_stage));
#pragma unroll
        for (int i = 0; i < kLines; ++i)
          to[own(i)] =
              stages::shifted_mx_scales(loaded[i][panel], loaded[i][panel + 1], offsets[i], left - 4 * panel);
        if (in_stage != panels - 1) continue;
        ptx::arrive(block_.full(cursor_.place));
        cursor_.advance(params_.tuning.stages);
      }
    }
  }

  /// Panels beyond K hold zeros, and take the last scales again.
  GEMMSMITH_DEVICE void load_block_scales(const Job& job) {
    constexpr int kSlotPanels = stages::kSlotPanels;
    static_assert(T.scale_granules() <= 8);
    const stages::InputView& a = params_.a_scales;
    const stages::InputView& b = params_.b_scales;
    const std::uint32_t last = params_.scale_blocks - 1;
    const std::uint32_t index = block_.lane % 8 % T.scale_granules() * T.scale_granule();
    const std::uint32_t line = scale_line_of(job, index);
    const float* const granule = static_cast<const float*>(b.data) + b.index(job.work.batch, line / 128, 0);
    std::uint32_t tokens[kTokens];
    find_slots(params_.sources, tokens, job.token + block_.lane, 32, job.tokens - block_.lane);
#pragma unroll
    for (std::uint32_t& token : tokens) token = token / params_.sources.top;
    const auto of_token = [&](int i, std::uint32_t column) {
      return ptx::skip_bytes(static_cast<const float*>(a.data) + a.index(job.work.batch, 0, column),
                             tokens[i], 4 * static_cast<std::uint32_t>(a.row_stride));
    };
    ptx::prefetch_line(granule + min(job.work.k_begin * params_.tuning.panels, last) * b.column_stride);
    ptx::wait_for_previous_kernel();
#pragma unroll 1
    for (std::uint32_t panel = job.work.k_begin * params_.tuning.panels / kSlotPanels * kSlotPanels;
         panel < job.work.k_end * params_.tuning.panels; panel += kSlotPanels) {
      const std::uint32_t slot = block_.address(block_.scale_slot(cursor_.place));
      ptx::wait(block_.scales_empty(cursor_.place), cursor_.phase ^ 1);
      if (T.takes_scale_boxes() && params_.scale_path == stages::ScalePath::rows) {
#pragma unroll
        for (int i = 0; i < kTokens; ++i)
          ptx::copy_16_bytes_async(slot + 16 * own(i), of_token(i, panel), own(i) < job.tokens);
      } else {
#pragma unroll 1
        for (int p = 0; p < kSlotPanels; ++p) {
#pragma unroll
          for (int i = 0; i < kTokens; ++i)
            ptx::copy_word_async(slot + 4 * (p * T.m + own(i)), of_token(i, min(panel + p, last)),
                                 own(i) < job.tokens);
        }
      }
      ptx::copy_word_async(slot + 4 * (kSlotPanels * T.m + block_.lane),
                           granule + min(panel + block_.lane / 8, last) * b.column_stride,
                           block_.lane % 8 < T.scale_granules());
      ptx::arrive_after_copies(block_.scales_full(cursor_.place));
      if (block_.lane == 0) ptx::arrive(block_.scales_full(cursor_.place));
      cursor_.advance(params_.shared.scale_slots);
    }
  }

  /// They wait in registers while the job before still reads its own, since a job can be shorter than a trip
  /// to DRAM.
  GEMMSMITH_DEVICE void load_terms(const Job& job, std::uint32_t phase) const {
    const stages::Formula<float>& formula = params_.formula;
    float2 terms[kLines];
    float factors[kTokens];
#pragma unroll
    for (int i = 0; i < kLines; ++i)
      terms[i].x = formula.b_scale.at(job.work.batch, line_of(block_, job, own(i)));
    const auto load_bias = [&](DType type) {
      const stages::BiasView bias{formula.bias.data, type, formula.bias.batch_stride};
#pragma unroll
      for (int i = 0; i < kLines; ++i) terms[i].y = bias.at(job.work.batch, line_of(block_, job, own(i)));
    };
    if (formula.bias.type == DType::f32) {
      load_bias(DType::f32);
    } else {
      formula.bias.type == DType::f16 ? load_bias(DType::f16) : load_bias(DType::bf16);
    }
    std::uint32_t slots[kTokens];
    find_slots(params_.sources, slots, job.token + block_.lane, 32, job.tokens - block_.lane);
    if (formula.a_scale.data != nullptr) ptx::wait_for_previous_kernel();
#pragma unroll
    for (int i = 0; i < kTokens; ++i)
      factors[i] =
          own(i) < job.tokens ? formula.row_factor(job.work.batch, slots[i] / params_.sources.top) : 0;
#pragma unroll
    for (int i = 0; i < kTokens; ++i) {
      if (params_.weighs_input && own(i) < job.tokens) factors[i] *= params_.routing.weight_of(slots[i]);
    }
    ptx::wait(block_.terms_empty(), phase ^ 1);
#pragma unroll
    for (int i = 0; i < kLines; ++i) block_.line_terms()[own(i)] = terms[i];
#pragma unroll
    for (int i = 0; i < kTokens; ++i) {
      if (own(i) < T.m) block_.token_factors()[own(i)] = factors[i];
    }
    ptx::arrive(block_.terms_full());
  }

  const Block<T>& block_;
  const Params& params_;
  stages::Cursor cursor_;
  std::conditional_t<T.loop().converts_scales, stages::ScaleWordLoader<T>, stages::NoScaleLoader> words_{
      block_, 0};
};

}  // namespace gemmsmith::cuda::grouped

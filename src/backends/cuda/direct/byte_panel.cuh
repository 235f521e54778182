// A lane's part of one panel of 8-bit weights beside 16-bit tokens. It has the functions of `Panel`.
#pragma once

#include "backends/cuda/direct/panel.cuh"
#include "gemmsmith/stages/sm90/formats.cuh"

namespace gemmsmith::cuda::direct {

/// The codes take the tokens' type exactly. Unless the epilogue applies the scales, the products are
/// `Scaled`.
template <DirectTile T, DType Type, bool F16, bool Scaled>
class BytePanel : public PanelWeights<T> {
 public:
  GEMMSMITH_DEVICE static void prefetch_scales(const Share<T>& share) {
    if (!Scaled || share.warp != 0) return;
    ptx::prefetch_line(
        scale_at(share, share.first_pair + share.lane % 2 * share.params.pairs, share.lane / 2 * 8));
  }

  GEMMSMITH_DEVICE void load_rest(const Share<T>& share, std::uint32_t panel) {
    const std::uint8_t* from = ptx::skip_bytes(this->token_of(share) + share.lane % 4 * 32, panel, 256);
#pragma unroll
    for (int i = 0; i < 4; ++i) ptx::load(token_[i / 2][i % 2], from + i / 2 * 128 + i % 2 * 16);
#pragma unroll
    for (int i = 0; i < 2 * T.slabs() && Scaled; ++i) {
      const std::uint8_t* scale = scale_at(share, this->line_of(share, i), panel);
      const bool wide = share.params.line_scales.type == DType::f32;
      ptx::load(scales_[i], scale, wide);
      ptx::load_narrow<2>(scales_[i], scale, !wide);
    }
  }

  GEMMSMITH_DEVICE void add_to(const Share<T>& share, Sums<T>& sums) const {
    Sums<T> products = {};
    add_products(Scaled ? products : sums);
#pragma unroll
    for (int i = 0; i < 4 * T.slabs() && Scaled; ++i) {
      const float scale = stages::decode_scale(scales_[i / 2], share.params.line_scales.type);
      sums[i / 4][i % 4] = fmaf(products[i / 4][i % 4], scale, sums[i / 4][i % 4]);
    }
  }

 private:
  using Weights = stages::Format<stages::Math::bytes, F16>;
  using Instruction = std::conditional_t<F16, ptx::MmaF16, ptx::MmaBf16>;

  GEMMSMITH_DEVICE static const std::uint8_t* scale_at(const Share<T>& share, std::uint32_t line,
                                                       std::uint32_t panel) {
    const stages::LineScales& scales = share.params.line_scales;
    const std::uint32_t bytes = scales.type == DType::f32 ? 4 : 2;
    return ptx::skip_bytes(
        static_cast<const std::uint8_t*>(scales.data) + blockIdx.y * scales.batch_stride * bytes,
        (line >> scales.line_shift) * scales.line_stride +
            min(panel, scales.last_column) * scales.column_stride,
        bytes);
  }

  GEMMSMITH_DEVICE void add_products(Sums<T>& sums) const {
    const auto multiply = [](float(&slab)[4], std::uint32_t upper, std::uint32_t lower,
                             const std::uint32_t(&token)[2]) {
      const auto pair = [](std::uint32_t codes) { return Weights::template pair<Type, false>(codes, 0); };
      const std::uint32_t rows[4] = {pair(upper), pair(lower), pair(upper >> 16), pair(lower >> 16)};
      ptx::mma<Instruction>(slab, rows, token);
    };
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int slab = 0; slab < T.slabs(); ++slab) {
        const uint4& upper = this->weights_[2 * slab][half];
        const uint4& lower = this->weights_[2 * slab + 1][half];
        const auto& [first, second] = token_[half];
        multiply(sums[slab], upper.x, lower.x, {first.x, first.y});
        multiply(sums[slab], upper.y, lower.y, {first.z, first.w});
        multiply(sums[slab], upper.z, lower.z, {second.x, second.y});
        multiply(sums[slab], upper.w, lower.w, {second.z, second.w});
      }
    }
  }

  uint4 token_[2][2];
  std::uint32_t scales_[2 * T.slabs()] = {};
};

}  // namespace gemmsmith::cuda::direct

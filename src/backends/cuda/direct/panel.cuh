// A lane's part of one panel. A sum does not care for the order of K, so each lane takes 16 contiguous bytes
// of a line and the token's elements that meet them, and hands them to the matrix unit in that order.
#pragma once

#include "backends/cuda/direct/share.cuh"
#include "gemmsmith/stages/ptx/convert.cuh"
#include "gemmsmith/stages/ptx/mma.cuh"

namespace gemmsmith::cuda::direct {

/// Four bytes of each of a lane's two lines and of its token, twice over.
template <DirectTile T, bool F16, typename Sum>
GEMMSMITH_DEVICE void multiply(Sum (&sums)[4], const std::uint32_t (&rows)[4],
                               const std::uint32_t (&token)[2]) {
  if constexpr (T.loop().promotes) {
    // As f16, whose sums the matrix unit does not truncate.
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      std::uint32_t wide_rows[4];
      std::uint32_t wide_token[2];
      ptx::widen_e4m3(rows[2 * i], wide_rows[0], wide_rows[2]);
      ptx::widen_e4m3(rows[2 * i + 1], wide_rows[1], wide_rows[3]);
      ptx::widen_e4m3(token[i], wide_token[0], wide_token[1]);
      ptx::mma<ptx::MmaF16>(sums, wide_rows, wide_token);
    }
  } else if constexpr (F16) {
    ptx::mma<ptx::MmaF16>(sums, rows, token);
  } else {
    ptx::mma(sums, rows, token);
  }
}

template <DirectTile T>
class PanelWeights {
 public:
  GEMMSMITH_DEVICE void load_weights(const Share<T>& share, std::uint32_t panel) {
    const Input& b = share.params.b;
    const std::uint8_t* first = share.line_of(b, share.first_pair + share.lane / 4) + share.lane % 4 * 16;
    const std::uint8_t* from = ptx::skip_bytes(first, panel, b.panel_stride);
#pragma unroll
    for (int i = 0; i < 2 * T.slabs(); ++i) {
      const std::uint8_t* line =
          i == 0 ? from : ptx::skip_bytes(from, share.lines_to(i / 2, i % 2), b.line_stride);
      ptx::stream(weights_[i][0], line, stages::kEvictFirst, share.has_row(i / 2));
      ptx::stream(weights_[i][1], line + 64, stages::kEvictFirst, share.has_row(i / 2));
    }
  }

 protected:
  /// Tokens beyond M repeat the last.
  GEMMSMITH_DEVICE static const std::uint8_t* token_of(const Share<T>& share) {
    return share.line_of(share.params.a, min(share.lane / 4, share.tokens() - 1));
  }
  /// Lines beyond N repeat the last.
  GEMMSMITH_DEVICE static std::uint32_t line_of(const Share<T>& share, int row) {
    return min(share.first_pair + share.lane / 4 + share.lines_to(row / 2, row % 2),
               2 * share.params.pairs - 1);
  }

  uint4 weights_[2 * T.slabs()][2] = {};
};

/// Tokens and weights have the same width.
template <DirectTile T, bool F16, bool BlockScaled>
class Panel : public PanelWeights<T> {
 public:
  /// Many requests for one missing line queue up in L2, so only one warp asks, and only if it saves a wait.
  GEMMSMITH_DEVICE static void prefetch_scales(const Share<T>& share) {
    if (!BlockScaled || share.warp != 0 || !share.params.early_weights) return;
    const Input& scales = share.params.b_scales;
    const std::uint8_t* line =
        share.line_of(scales, (share.first_pair + share.lane % 2 * share.params.pairs) / 128);
    ptx::prefetch_line(
        ptx::skip_bytes(line, min(share.lane / 2 * 8, share.params.panels - 1), scales.panel_stride));
  }

  GEMMSMITH_DEVICE void load_rest(const Share<T>& share, std::uint32_t panel) {
    const std::uint8_t* from = ptx::skip_bytes(this->token_of(share) + share.lane % 4 * 16, panel, 128);
    ptx::load(token_[0], from);
    ptx::load(token_[1], from + 64);
    if (BlockScaled) load_scales(share, panel);
  }

  GEMMSMITH_DEVICE void add_to(const Share<T>& /*share*/, Sums<T>& sums) const {
    if constexpr (BlockScaled) {
      Sums<T> products = {};
      add_products(products);
#pragma unroll
      for (int i = 0; i < 4 * T.slabs(); ++i) {
        const float scale = __uint_as_float(token_scales_[i % 2]) * __uint_as_float(line_scales_[i / 2]);
        sums[i / 4][i % 4] = fmaf(products[i / 4][i % 4], scale, sums[i / 4][i % 4]);
      }
    } else {
      add_products(sums);
    }
  }

 private:
  GEMMSMITH_DEVICE void load_scales(const Share<T>& share, std::uint32_t panel) {
    const auto load = [&](std::uint32_t& to, const Input& scales, std::uint32_t line) {
      ptx::load(to, ptx::skip_bytes(share.line_of(scales, line), panel, scales.panel_stride));
    };
#pragma unroll
    for (int i = 0; i < 2; ++i)
      load(token_scales_[i], share.params.a_scales, min(share.lane % 4 * 2 + i, share.tokens() - 1));
#pragma unroll
    for (int i = 0; i < 2 * T.slabs(); ++i)
      load(line_scales_[i], share.params.b_scales, this->line_of(share, i) / 128);
  }

  GEMMSMITH_DEVICE void add_products(Sums<T>& sums) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
#pragma unroll
      for (int slab = 0; slab < T.slabs(); ++slab) {
        const uint4& upper = this->weights_[2 * slab][half];
        const uint4& lower = this->weights_[2 * slab + 1][half];
        const uint4& token = token_[half];
        multiply<T, F16>(sums[slab], {upper.x, lower.x, upper.y, lower.y}, {token.x, token.y});
        multiply<T, F16>(sums[slab], {upper.z, lower.z, upper.w, lower.w}, {token.z, token.w});
      }
    }
  }

  uint4 token_[2];
  std::uint32_t token_scales_[2] = {};
  std::uint32_t line_scales_[2 * T.slabs()] = {};
};

}  // namespace gemmsmith::cuda::direct

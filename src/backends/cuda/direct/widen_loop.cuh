// The main loop for packed MXFP4 weights. Their order suits wgmma too, so the tokens must be in fragment
// order: each warp takes them through a room of its own in shared memory.
#pragma once

#include "backends/cuda/direct/share.cuh"
#include "gemmsmith/stages/loops/fragments.cuh"

namespace gemmsmith::cuda::direct {

/// A panel of one token, padded so that eight of them lie in different banks.
inline constexpr int kTokenRowBytes = 256 + 16;

/// f16 cannot hold every scaled weight, so each block's products are scaled instead.
GEMMSMITH_DEVICE void multiply_as_f16(float (&sums)[4], const stages::Codes& codes,
                                      const std::uint32_t (&tokens)[2][8]) {
#pragma unroll
  for (int block = 0; block < 4; ++block) {
    float products[4] = {};
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      std::uint32_t rows[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint4& four = codes.values[i % 2];
        const std::uint32_t words[4] = {four.x, four.y, four.z, four.w};
        const std::uint32_t tiny = stages::tiny_pair(words[block], 2 * k + i / 2);
        // On the same edge of an f16, which is 2^-14 of the value.
        rows[i] = (tiny | tiny << 3) & 0x8E008E00;
      }
      ptx::mma<ptx::MmaF16>(products, rows, &tokens[block / 2][block % 2 * 4 + 2 * k]);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i)
      sums[i] = fmaf(products[i] * 0x1p14F, stages::decode_e8m0(codes.scales[i / 2] >> 8 * block), sums[i]);
  }
}

/// The warps take the panels in turn. Each slab's registers are loaded again as soon as they are used.
/// Only the `General` form takes f16 tokens, and scales that cannot be read four at a time.
template <DirectTile T, bool General>
class WidenLoop {
 public:
  GEMMSMITH_DEVICE WidenLoop(const Share<T>& share, std::uint32_t room) : share_(share), room_(room) {}

  /// `meanwhile` is called once the first loads are on their way.
  template <typename Meanwhile>
  GEMMSMITH_DEVICE void run(Sums<T>& sums, Meanwhile meanwhile) {
    std::uint32_t panel = share_.warp;
    if (!params_.early_weights) {
      share_.prefetch_weights();
      ptx::wait_for_previous_kernel();
    }
    if (panel < params_.panels) load_scales(panel);
#pragma unroll
    for (int slab = 0; slab < T.slabs(); ++slab) load_weights(slab, panel);
    prefetch_scales();
    ptx::wait_for_previous_kernel();
    if (panel < params_.panels) load_tokens(panel);
    meanwhile();
#pragma unroll 1
    while (panel < params_.panels) {
      share_.reach(panel);
      panel += T.warps();
      step(sums, panel);
    }
    __syncwarp();
  }

 private:
  GEMMSMITH_DEVICE void step(Sums<T>& sums, std::uint32_t next) {
    std::uint32_t any_scale = 0;
#pragma unroll
    for (int i = 0; i < 2 * T.slabs(); ++i) any_scale |= codes_[i / 2].scales[i % 2] = scale_word(i);
    std::uint32_t tokens[2][8];
    ptx::wait_for_copies();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      ptx::load_matrices(room_ + share_.lane % 8 * kTokenRowBytes + share_.lane / 8 * 16 + 64 * i,
                         &tokens[i / 2][i % 2 * 4]);
    }
    const bool small = stages::are_small(any_scale);
    if (next < params_.panels) {
      load_scales(next);
      load_tokens(next);
    }
    const auto multiply = [&](auto fragments) {
#pragma unroll
      for (int slab = 0; slab < T.slabs(); ++slab) {
        fragments.template fill<0>(codes_[slab]);
        fragments.multiply(sums[slab], tokens[0]);
        fragments.template fill<1>(codes_[slab]);
        load_weights(slab, next);
        fragments.multiply(sums[slab], tokens[1]);
      }
    };
    if (General && params_.f16) {
#pragma unroll
      for (int slab = 0; slab < T.slabs(); ++slab) {
        multiply_as_f16(sums[slab], codes_[slab], tokens);
        load_weights(slab, next);
      }
    } else {
      small && !General ? multiply(stages::Fragments<true>{}) : multiply(stages::Fragments<false>{});
    }
  }

  GEMMSMITH_DEVICE void load_weights(int slab, std::uint32_t panel) {
    const std::uint8_t* from = ptx::skip_bytes(weights_, panel, params_.b.panel_stride);
    const bool wanted = panel < params_.panels && share_.has_row(slab);
    ptx::stream(codes_[slab].values[0], from + 512 * slab, stages::kEvictFirst, wanted);
    ptx::stream(codes_[slab].values[1], ptx::skip_bytes(from, params_.pairs, 64) + 512 * slab,
                stages::kEvictFirst, wanted);
  }

  GEMMSMITH_DEVICE void load_scales(std::uint32_t panel) {
    const Input& scales = params_.b_scales;
    const std::uint8_t* from = ptx::skip_bytes(scales_, panel, scales.panel_stride);
#pragma unroll
    for (int i = 0; i < 2 * T.slabs(); ++i) {
      const std::uint8_t* line =
          i == 0 ? from : ptx::skip_bytes(from, share_.lines_to(i / 2, i % 2), scales.line_stride);
      if constexpr (General) {
        // The four lanes of a line take a code each.
        if (share_.has_row(i / 2)) next_scales_[i] = __ldca(line);
      } else {
        ptx::load(next_scales_[i], line, share_.has_row(i / 2));
      }
    }
  }

  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t scale_word(int i) const {
    if (!General) return next_scales_[i];
    const std::uint32_t own = next_scales_[i] << share_.lane % 4 * 8;
    const std::uint32_t two = own | __shfl_xor_sync(~0U, own, 1);
    return two | __shfl_xor_sync(~0U, two, 2);
  }

  /// DRAM would otherwise give them up 32 bytes at a time.
  GEMMSMITH_DEVICE void prefetch_scales() const {
    if (General || share_.warp >= 2) return;
    const std::uint8_t* first =
        share_.line_of(params_.b_scales, share_.first_pair + share_.warp * params_.pairs);
    const std::uint32_t skipped = -reinterpret_cast<std::uintptr_t>(first) % 16;
    const int bytes =
        ((share_.pairs - 1) * params_.b_scales.line_stride + 4 * params_.panels - skipped) & ~15U;
    if (bytes > 0 && ptx::elect_one()) ptx::prefetch_bytes(first + skipped, bytes, stages::kEvictFirst);
  }

  /// Rows beyond M keep what they hold, since their sums are never stored.
  GEMMSMITH_DEVICE void load_tokens(std::uint32_t panel) const {
    const std::uint8_t* from = ptx::skip_bytes(tokens_, panel, 256);
#pragma unroll
    for (int first = 0; first < kDirectTokens; first += 2) {
      const std::uint32_t token = first + share_.lane / 16;
      ptx::copy_16_bytes_async(room_ + token * kTokenRowBytes + share_.lane % 16 * 16,
                               first == 0 ? from : ptx::skip_bytes(from, first, params_.a.line_stride),
                               token < share_.tokens());
    }
  }

  const Share<T>& share_;
  const Params& params_ = share_.params;
  const std::uint32_t room_;
  const std::uint8_t* const weights_ = share_.line_of(params_.b, share_.first_pair) + 16 * share_.lane;
  const std::uint8_t* const scales_ = share_.line_of(params_.b_scales, share_.first_pair + share_.lane / 4) +
                                      (General ? share_.lane % 4 * (params_.b_scales.panel_stride / 4) : 0);
  const std::uint8_t* const tokens_ = share_.line_of(params_.a, share_.lane / 16) + share_.lane % 16 * 16;
  stages::Codes codes_[T.slabs()] = {};
  std::uint32_t next_scales_[2 * T.slabs()] = {};
};

}  // namespace gemmsmith::cuda::direct

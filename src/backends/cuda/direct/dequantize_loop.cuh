// The main loop for packed MXFP4 weights. Their order suits wgmma too, so the tokens must be in fragment
// order: each warp takes them through a room of its own in shared memory.
#pragma once

#include "backends/cuda/direct/share.cuh"
#include "gemmsmith/stages/sm90/fragments.cuh"

namespace gemmsmith::cuda::direct {

/// A panel of one token, padded so that eight of them lie in different banks.
inline constexpr int kTokenRowBytes = 256 + 16;

/// The warps take the panels in turn. Each slab's registers are loaded again as soon as they are used.
/// The `General` form takes scales that cannot be read four at a time, and tokens of either type.
template <DirectTile T, bool General, bool F16>
class DequantizeLoop {
 public:
  GEMMSMITH_DEVICE DequantizeLoop(const Share<T>& share, std::uint32_t room) : share_(share), room_(room) {
    // Lines beyond N keep a scale of 1, which suits the quick way.
    for (std::uint32_t& word : next_scales_) word = F16 ? 0x7F7F7F7F : 0;
  }

  /// `meanwhile` is called once the first loads are on their way.
  template <typename Meanwhile>
  GEMMSMITH_DEVICE void run(Sums<T>& sums, Meanwhile meanwhile) {
    std::uint32_t panel = share_.warp;
    if (!params_.early_weights) {
      share_.prefetch_weights();
      ptx::wait_for_previous_kernel();
    }
    if (params_.early_scales && panel < params_.panels) load_scales(panel);
#pragma unroll
    for (int slab = 0; slab < T.slabs(); ++slab) load_weights(slab, panel);
    prefetch_scales();
    ptx::wait_for_previous_kernel();
    if (!params_.early_scales && panel < params_.panels) load_scales(panel);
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
  static constexpr stages::Dequantization kQuick =
      F16 ? stages::Dequantization::quick_f16 : stages::Dequantization::quick_bf16;

  GEMMSMITH_DEVICE void step(Sums<T>& sums, std::uint32_t next) {
    std::uint32_t misfits = 0;
#pragma unroll
    for (int i = 0; i < 2 * T.slabs(); ++i)
      misfits |= stages::misfits<kQuick>(codes_[i / 2].scales[i % 2] = scale_word(i));
    std::uint32_t tokens[2][8];
    ptx::wait_for_copies();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      ptx::load_matrices(room_ + share_.lane % 8 * kTokenRowBytes + share_.lane / 8 * 16 + 64 * i,
                         &tokens[i / 2][i % 2 * 4]);
    }
    const bool quick = !General && stages::all_fit(misfits);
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
    if (quick) {
      multiply(stages::Fragments<kQuick>{});
    } else if (General ? params_.f16 : F16) {
#pragma unroll
      for (int slab = 0; slab < T.slabs(); ++slab) {
#pragma unroll
        for (int k = 0; k < 4; ++k)
          stages::UnscaledBlock(codes_[slab], k).multiply(sums[slab], &tokens[k / 2][k % 2 * 4]);
        load_weights(slab, next);
      }
    } else {
      multiply(stages::Fragments<stages::Dequantization::bf16>{});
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
      const std::uint8_t* half = i % 2 == 0 ? from : ptx::skip_bytes(from, params_.pairs, scales.line_stride);
      const std::uint8_t* line = i < 2 ? half : ptx::skip_bytes(half, 8 * (i / 2), scales.line_stride);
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
  std::uint32_t next_scales_[2 * T.slabs()];
};

}  // namespace gemmsmith::cuda::direct

// MXFP4's part in the dequantising loop.
#pragma once

#include "backends/cuda/direct/share.cuh"
#include "gemmsmith/stages/sm90/fragments.cuh"

namespace gemmsmith::cuda::direct {

/// The `General` form takes scales that cannot be read four at a time, a short last panel, and tokens of
/// either type.
template <DirectTile T, bool General, bool F16>
class MxScales {
 public:
  static constexpr bool kGeneral = General;
  static constexpr float kSumFactor = 1;

  GEMMSMITH_DEVICE explicit MxScales(const Share<T>& share) : share_(share) {
    // Lines beyond N keep a scale of 1, which suits the quick way.
    for (std::uint32_t& word : next_scales_) word = F16 ? 0x7F7F7F7F : 0;
  }

  GEMMSMITH_DEVICE void load(std::uint32_t panel) {
    const Input& scales = params_.b_scales;
    const std::uint8_t* from = ptx::skip_bytes(scales_, panel, scales.panel_stride);
#pragma unroll
    for (int i = 0; i < 2 * T.slabs(); ++i) {
      const std::uint8_t* half = i % 2 == 0 ? from : ptx::skip_bytes(from, params_.pairs, scales.line_stride);
      const std::uint8_t* line = i < 2 ? half : ptx::skip_bytes(half, 8 * (i / 2), scales.line_stride);
      if constexpr (General) {
        // The four lanes of a line take a code each. Beyond K, where the weights are 0, the last one will do.
        ptx::load_narrow<1>(next_scales_[i], line,
                            share_.has_row(i / 2) && 128 * panel + share_.lane % 4 * 32 < params_.k);
      } else {
        ptx::load(next_scales_[i], line, share_.has_row(i / 2));
      }
    }
  }

  /// DRAM would otherwise give them up 32 bytes at a time.
  GEMMSMITH_DEVICE void prefetch() const {
    if ((General && params_.b_scales.panel_stride != 4) || share_.warp >= 2) return;
    const std::uint8_t* first =
        share_.line_of(params_.b_scales, share_.first_pair + share_.warp * params_.pairs);
    const std::uint32_t skipped = -reinterpret_cast<std::uintptr_t>(first) % 16;
    const int bytes = ((share_.pairs - 1) * params_.b_scales.line_stride + params_.k / 32 - skipped) & ~15U;
    if (bytes > 0 && ptx::elect_one()) ptx::prefetch_bytes(first + skipped, bytes, stages::kEvictFirst);
  }

  /// Makes the scales that were loaded last the current ones.
  GEMMSMITH_DEVICE void take(stages::Codes (&codes)[T.slabs()]) {
    misfits_ = 0;
#pragma unroll
    for (int i = 0; i < 2 * T.slabs(); ++i)
      misfits_ |= stages::misfits<kQuick>(codes[i / 2].scales[i % 2] = scale_word(i));
  }

  [[nodiscard]] GEMMSMITH_DEVICE bool are_quick() const {
    // The general form of a tall tile has registers for one way only.
    return !(General && (T.octets() > 1 || params_.f16)) && stages::all_fit(misfits_);
  }

  /// Calls `reload` with each slab once its codes are used.
  GEMMSMITH_DEVICE void multiply(const stages::Codes (&codes)[T.slabs()], const TokenFragments<T>& tokens,
                                 Sums<T>& sums, bool quick, auto reload) const {
    const auto multiply_by = [&](auto fragments) {
#pragma unroll
      for (int slab = 0; slab < T.slabs(); ++slab) {
        fragments.template fill<0>(codes[slab]);
#pragma unroll
        for (int i = 0; i < T.octets(); ++i) fragments.multiply(sums[i * T.slabs() + slab], tokens[i][0]);
        fragments.template fill<1>(codes[slab]);
        reload(slab);
#pragma unroll
        for (int i = 0; i < T.octets(); ++i) fragments.multiply(sums[i * T.slabs() + slab], tokens[i][1]);
      }
    };
    if (quick) {
      multiply_by(stages::Fragments<kQuick>{});
    } else if (T.takes_f16() && (General ? params_.f16 : F16)) {
#pragma unroll
      for (int slab = 0; slab < T.slabs(); ++slab) {
#pragma unroll
        for (int k = 0; k < 4; ++k)
          stages::UnscaledBlock(codes[slab], k).multiply(sums[slab], &tokens[0][k / 2][k % 2 * 4]);
        reload(slab);
      }
    } else {
      multiply_by(stages::Fragments<stages::Dequantization::bf16>{});
    }
  }

 private:
  static constexpr stages::Dequantization kQuick =
      F16 ? stages::Dequantization::quick_f16 : stages::Dequantization::quick_bf16;

  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t scale_word(int i) const {
    if (!General) return next_scales_[i];
    const std::uint32_t own = next_scales_[i] << share_.lane % 4 * 8;
    const std::uint32_t two = own | __shfl_xor_sync(~0U, own, 1);
    return two | __shfl_xor_sync(~0U, two, 2);
  }

  const Share<T>& share_;
  const Params& params_ = share_.params;
  const std::uint8_t* const scales_ = share_.line_of(params_.b_scales, share_.first_pair + share_.lane / 4) +
                                      (General ? share_.lane % 4 * (params_.b_scales.panel_stride / 4) : 0);
  std::uint32_t next_scales_[2 * T.slabs()];
  std::uint32_t misfits_ = 0;
};

}  // namespace gemmsmith::cuda::direct

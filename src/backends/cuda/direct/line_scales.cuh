// INT4's and NVFP4's part in the dequantising loop. It has the functions of `MxScales`.
#pragma once

#include "backends/cuda/direct/share.cuh"
#include "gemmsmith/stages/sm90/format_fragments.cuh"

namespace gemmsmith::cuda::direct {

/// With `Several` scales in a panel, the four lanes of a line fetch an entry each. With one, the panel's
/// products are scaled instead of its weights, which takes a quarter fewer instructions.
template <DirectTile T, bool Several, bool F16>
class LineScales {
 public:
  using Fragments = stages::NibbleFragments<T.math, F16>;
  using Weights = typename Fragments::Weights;
  static constexpr bool kGeneral = Several;
  static constexpr float kSumFactor = Weights::kSumFactor;

  GEMMSMITH_DEVICE explicit LineScales(const Share<T>& share) : share_(share) {
#pragma unroll
    for (int i = 0; i < 2 * T.slabs(); ++i) {
      next_[0][i] = stages::Format<stages::Math::int4, F16>::kOne;
      next_[1][i] = kDefaultZeroPoint;
    }
  }

  GEMMSMITH_DEVICE void load(std::uint32_t panel) {
    const std::uint32_t index = start_ + panel * panel_stride_;
    // Beyond K, where the tokens are 0, the last entry will do.
    const auto within_k = [&](std::uint32_t skipped) {
      return !Several || 128 * panel + entry_start_ + skipped < share_.params.k;
    };
    load_lines<kIsInt4 ? 2 : 1>(next_[0], scales_.data, index,
                                (!kIsInt4 || scales_.data != nullptr) && within_k(0));
    if constexpr (kIsInt4) {
      load_lines<1>(next_[1], scales_.zero_points, index, scales_.zero_points != nullptr && within_k(0));
    } else {
      load_lines<1>(next_[1], scales_.data, index + scales_.column_stride, within_k(16));
    }
  }

  /// DRAM would otherwise give them up 32 bytes at a time.
  GEMMSMITH_DEVICE void prefetch() const {
    if (share_.warp >= 4 || scales_.column_stride != 1) return;
    const bool zeros = share_.warp >= 2;
    const auto* const data = zeros ? scales_.zero_points : static_cast<const std::uint8_t*>(scales_.data);
    const std::uint32_t size = zeros || T.math == stages::Math::nvfp4 ? 1 : 2;
    const std::uint32_t line = share_.first_pair + share_.warp % 2 * share_.params.pairs;
    const std::uint8_t* const first =
        data + size * (blockIdx.y * scales_.batch_stride + line * scales_.line_stride);
    const std::uint32_t skipped = -reinterpret_cast<std::uintptr_t>(first) % 16;
    const int bytes =
        (size * ((share_.pairs - 1) * scales_.line_stride + scales_.last_column + 1) - skipped) & ~15U;
    if (data != nullptr && bytes > 0 && ptx::elect_one())
      ptx::prefetch_bytes(first + skipped, bytes, stages::kEvictFirst);
  }

  GEMMSMITH_DEVICE void take(stages::Codes (&codes)[T.slabs()]) const {
#pragma unroll
    for (int i = 0; i < 2 * T.slabs(); ++i) {
      if constexpr (kIsInt4) {
        codes[i / 2].scales[i % 2] = Weights::word(next_[0][i], next_[1][i]);
      } else {
        codes[i / 2].scales[i % 2] = Weights::word(next_[0][i] + 256 * next_[1][i]);
      }
    }
  }

  [[nodiscard]] GEMMSMITH_DEVICE static bool are_quick() { return true; }

  GEMMSMITH_DEVICE void multiply(const stages::Codes (&codes)[T.slabs()], const TokenFragments<T>& tokens,
                                 Sums<T>& sums, bool /*quick*/, auto reload) const {
#pragma unroll
    for (int slab = 0; slab < T.slabs(); ++slab) {
      float products[T.octets()][4] = {};
      Fragments fragments;
      const auto multiply_half = [&](int half) {
#pragma unroll
        for (int i = 0; i < T.octets(); ++i)
          fragments.multiply(Several ? sums[i * T.slabs() + slab] : products[i], tokens[i][half]);
      };
      fill<0>(fragments, codes[slab]);
      multiply_half(0);
      fill<1>(fragments, codes[slab]);
      reload(slab);
      multiply_half(1);
      if constexpr (!Several) {
#pragma unroll
        for (int i = 0; i < 4 * T.octets(); ++i) {
          float& sum = sums[i / 4 * T.slabs() + slab][i % 4];
          sum = fmaf(products[i / 4][i % 4], Weights::scale_of(codes[slab].scales[i / 2 % 2]), sum);
        }
      }
    }
  }

 private:
  static constexpr bool kIsInt4 = T.math == stages::Math::int4;

  /// Loads one element of this size for each of the lane's lines.
  template <int Bytes>
  GEMMSMITH_DEVICE void load_lines(std::uint32_t (&to)[2 * T.slabs()], const void* data, std::uint32_t index,
                                   bool wanted) const {
    if (!wanted) return;
    const std::uint8_t* const from = ptx::skip_bytes(
        static_cast<const std::uint8_t*>(data) + blockIdx.y * Bytes * scales_.batch_stride, index, Bytes);
#pragma unroll
    for (int i = 0; i < 2 * T.slabs(); ++i) {
      const std::uint8_t* const half =
          i % 2 == 0 ? from : ptx::skip_bytes(from, Bytes * share_.params.pairs, scales_.line_stride);
      ptx::load_narrow<Bytes>(to[i],
                              i < 2 ? half : ptx::skip_bytes(half, Bytes * 8 * (i / 2), scales_.line_stride),
                              share_.has_row(i / 2));
    }
  }

  template <int Half>
  GEMMSMITH_DEVICE static void fill(Fragments& fragments, const stages::Codes& codes) {
    const auto word = [&](int row, int block) {
      return Several ? __shfl_sync(~0U, codes.scales[row], 2 * Half + block, 4) : codes.scales[row];
    };
    const uint2 words[2] = {{word(0, 0), word(0, 1)}, {word(1, 0), word(1, 1)}};
    fragments.template fill<Half>(codes.values, words, [](auto... arguments) {
      if constexpr (Several) {
        return Weights::pair(arguments...);
      } else {
        return Weights::unscaled_pair(arguments...);
      }
    });
  }

  const Share<T>& share_;
  const stages::LineScales& scales_ = share_.params.line_scales;
  // NVFP4's entries take two columns each.
  const std::uint32_t column_stride_ = scales_.column_stride * (kIsInt4 ? 1 : 2);
  const std::uint32_t panel_stride_ = column_stride_ << (Several ? scales_.panel_shift : 0);
  const std::uint32_t entry_ = Several ? share_.lane % 4 >> (kIsInt4 ? 2 - scales_.panel_shift : 0) : 0;
  const std::uint32_t entry_start_ =
      entry_ * (kIsInt4 ? 128 >> scales_.panel_shift : 32);  ///< It counts along K.
  const std::uint32_t start_ =
      (share_.first_pair + share_.lane / 4) * scales_.line_stride + entry_ * column_stride_;
  std::uint32_t
      next_[2][2 * T.slabs()];  ///< An entry's two parts stay apart, so that nothing waits for them early.
};

}  // namespace gemmsmith::cuda::direct

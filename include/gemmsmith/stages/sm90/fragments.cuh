// Hopper has no FP4 arithmetic, so MXFP4 weights take the tokens' type in registers. The packing gives each
// lane its part of a line's panel in 16 bytes, one word for each block of 32.
#pragma once

#include <type_traits>

#include "gemmsmith/stages/common/e2m1.hpp"
#include "gemmsmith/stages/common/numbers.hpp"
#include "gemmsmith/stages/ptx/convert.cuh"
#include "gemmsmith/stages/ptx/mma.cuh"
#include "gemmsmith/stages/sm90/loop.cuh"

namespace gemmsmith::stages {

/// A lane's part of one slab of one panel: its upper line, and the one 8 below.
struct Codes {
  uint4 values[2];
  std::uint32_t scales[2];

  template <Tile T>
  GEMMSMITH_DEVICE void read(const Block<T>& block, std::uint32_t panel, int slab) {
    constexpr int kLineQuads = T.weight_line_bytes() / 16;
    const std::uint32_t line = panel * T.n + block.first_row(slab) + block.lane / 4;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      values[row] = block.template pointer<const uint4>(
          block.weights_of(0))[(line + 8 * row) * kLineQuads + block.lane % 4];
      scales[row] = block.template pointer<const std::uint32_t>(block.scale_slot(0))[line + 8 * row];
    }
  }
};

/// Whether no lane has found `misfits`.
GEMMSMITH_DEVICE bool all_fit(std::uint32_t found) { return __all_sync(~0U, (found & 0x80808080) == 0); }

/// The matrix unit's rows for 64 along K.
template <bool F16>
class FragmentWords {
 public:
  /// If so, the loop stops at scales for which `misfits_of` has the top bit of some byte set.
  static constexpr bool kQuick = false;
  /// If so, a panel's first codes are read while the one before is multiplied.
  static constexpr bool kReadsAhead = true;

  template <int Count>
  GEMMSMITH_DEVICE void multiply(float (&slab)[Count], ptx::Descriptor columns) {
    ptx::pin(words_);
    ptx::wgmma_begin();
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      ptx::Wgmma<2 * Count>::template run<ptx::RegisterOp<Type>>(slab, words_[k], columns + 32 * k, 1);
    }
    ptx::wgmma_commit();
  }

  /// By this warp alone, with 8 tokens in registers.
  GEMMSMITH_DEVICE void multiply(float (&slab)[4], const std::uint32_t (&tokens)[8]) const {
#pragma unroll
    for (int k = 0; k < 4; ++k) ptx::mma<WarpType>(slab, words_[k], tokens + 2 * k);
  }

 protected:
  std::uint32_t words_[4][4];

 private:
  using Type = std::conditional_t<F16, ptx::F16, ptx::Bf16>;
  using WarpType = std::conditional_t<F16, ptx::MmaF16, ptx::MmaBf16>;
};

template <Dequantization W>
class Fragments : public FragmentWords<W == Dequantization::quick_f16> {
 public:
  using Codes = stages::Codes;
  static constexpr bool kQuick = W != Dequantization::bf16;

  GEMMSMITH_DEVICE static std::uint32_t misfits_of(std::uint32_t scales) { return misfits<W>(scales); }

  template <int Half>
  GEMMSMITH_DEVICE void fill(const Codes& codes) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const std::uint32_t scales = decode_scales<Half>(codes.scales[row]);
      const uint4& four = codes.values[row];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        this->words_[i / 2][i % 2 * 2 + row] =
            dequantize_pair(Half == 0 ? four.x : four.z, i, ptx::low_twice(scales));
        this->words_[2 + i / 2][i % 2 * 2 + row] =
            dequantize_pair(Half == 0 ? four.y : four.w, i, ptx::high_twice(scales));
      }
    }
  }

 private:
  static constexpr std::uint32_t kExponentUnit = 0x00800080;

  /// From the lower or the upper two of four e8m0 codes.
  template <int Half>
  GEMMSMITH_DEVICE static std::uint32_t decode_scales(std::uint32_t four) {
    // An f16's exponent lies within its upper byte, so one step makes all four.
    if (W == Dequantization::quick_f16)
      return __byte_perm(4 * (four - (127 - 15 - 14) * 0x01010101U), 0, Half == 0 ? 0x1404 : 0x3424);
    const std::uint32_t codes = __byte_perm(four, 0, Half == 0 ? 0x4140 : 0x4342);
    if (W == Dequantization::quick_bf16) return codes * 128 + 126 * kExponentUnit;
    // Code 0 is a subnormal, and code 255 must be NaN, not infinity.
    const std::uint32_t scales = ptx::max_bf16x2(codes * 128, kExponentUnit / 2);
    return ptx::fma_bf16x2(scales, 0, scales);
  }

  GEMMSMITH_DEVICE static std::uint32_t dequantize_pair(std::uint32_t codes, int i, std::uint32_t scale) {
    if (W == Dequantization::quick_f16) return ptx::multiply_f16x2(tiny_f16_pair(codes, i), scale);
    const std::uint32_t tiny = tiny_pair(codes, i);
    return ptx::multiply_bf16x2(
        W == Dequantization::quick_bf16 ? tiny : ptx::multiply_bf16x2(tiny, (127 + 126) * kExponentUnit),
        scale);
  }
};

/// A warp's rows of one block of 32, for f16 tokens and any scales. f16 cannot hold every scaled weight, so
/// the products are scaled instead.
class UnscaledBlock {
 public:
  GEMMSMITH_DEVICE UnscaledBlock(const Codes& codes, int block) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const uint4& four = codes.values[row];
      const std::uint32_t word = block < 2 ? (block == 0 ? four.x : four.y) : (block == 2 ? four.z : four.w);
#pragma unroll
      for (int i = 0; i < 4; ++i) words_[i / 2][i % 2 * 2 + row] = tiny_f16_pair(word, i);
      scales_[row] = decode_e8m0(codes.scales[row] >> 8 * block);
    }
  }

  /// Adds its products with 8 tokens, which fill four words, to four sums.
  GEMMSMITH_DEVICE void multiply(float* sums, const std::uint32_t* tokens) const {
    float products[4] = {};
#pragma unroll
    for (int k = 0; k < 2; ++k) ptx::mma<ptx::MmaF16>(products, words_[k], tokens + 2 * k);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] = fmaf(products[i] * 0x1p14F, scales_[i / 2], sums[i]);
  }

 private:
  std::uint32_t words_[2][4];
  float scales_[2];
};

}  // namespace gemmsmith::stages

// How INT4, NVFP4 and 8-bit weights take the tokens' type. Each format makes one `word` of an entry of its
// scales, and with that turns a `pair` of codes into weights.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/common/e2m1.hpp"
#include "gemmsmith/stages/ptx/convert.cuh"
#include "gemmsmith/stages/sm90/math.hpp"

namespace gemmsmith::stages {

template <Math Loop, bool F16>
struct Format;

template <bool F16>
GEMMSMITH_DEVICE std::uint32_t multiply_pairs(std::uint32_t left, std::uint32_t right) {
  return F16 ? ptx::multiply_f16x2(left, right) : ptx::multiply_bf16x2(left, right);
}

template <bool F16>
GEMMSMITH_DEVICE std::uint32_t subtract_pairs(std::uint32_t left, std::uint32_t right) {
  return F16 ? ptx::subtract_f16x2(left, right) : ptx::subtract_bf16x2(left, right);
}

/// `code` is an f32, or has a 16-bit scale in its low half.
GEMMSMITH_DEVICE float decode_scale(std::uint32_t code, DType type) {
  if (type == DType::f32) return __uint_as_float(code);
  return type == DType::f16 ? decode_f16(static_cast<std::uint16_t>(code)) : __uint_as_float(code << 16);
}

/// A nibble becomes the lowest bits of a number whose steps are 1, so subtracting the zero point is exact.
template <bool F16>
struct Format<Math::int4, F16> {
  static constexpr float kSumFactor = 1;
  static constexpr std::uint32_t kBase = F16 ? 0x6400 : 0x4300;
  static constexpr std::uint32_t kOne = F16 ? 0x3C00 : 0x3F80;

  /// It reads only the low half of `scale`, and the lowest four bits of `zero_point`.
  GEMMSMITH_DEVICE static std::uint32_t word(std::uint32_t scale, std::uint32_t zero_point) {
    return __byte_perm(scale, bits_under(15, zero_point, kBase), 0x5410);
  }
  GEMMSMITH_DEVICE static float scale_of(std::uint32_t word) {
    return decode_scale(word, F16 ? DType::f16 : DType::bf16);
  }

  GEMMSMITH_DEVICE static std::uint32_t unscaled_pair(std::uint32_t codes, int i, std::uint32_t word) {
    const std::uint32_t raised = bits_under(0x000F000F, codes >> 4 * i, kBase * 0x10001);
    return subtract_pairs<F16>(raised, ptx::high_twice(word));
  }
  GEMMSMITH_DEVICE static std::uint32_t pair(std::uint32_t codes, int i, std::uint32_t word) {
    return multiply_pairs<F16>(unscaled_pair(codes, i, word), ptx::low_twice(word));
  }
};

/// The scales have no room to undo all of `tiny_pair`'s factor, so the sums get the rest. Every step is
/// exact.
template <bool F16>
struct Format<Math::nvfp4, F16> {
  static constexpr float kSumFactor = F16 ? 0x1p7F : 0x1p9F;

  /// The two scales are the lowest bytes.
  GEMMSMITH_DEVICE static std::uint32_t word(std::uint32_t scales) {
    const float2 two = ptx::widen_e4m3(scales);
    return F16 ? ptx::multiply_f16x2(ptx::pack_f16(two.x, two.y), 0x58005800)     // 2^7
               : ptx::multiply_bf16x2(ptx::pack_bf16(two.x, two.y), 0x7A007A00);  // 2^117
  }

  GEMMSMITH_DEVICE static std::uint32_t pair(std::uint32_t codes, int i, std::uint32_t word) {
    return multiply_pairs<F16>(F16 ? tiny_f16_pair(codes, i) : tiny_pair(codes, i),
                               i < 2 ? ptx::low_twice(word) : ptx::high_twice(word));
  }
};

/// Its word is the scale in FP32. Unless they are `Scaled`, the weights leave that to the epilogue.
template <bool F16>
struct Format<Math::bytes, F16> {
  static constexpr float kSumFactor = 1;

  template <DType Type, bool Scaled>
  GEMMSMITH_DEVICE static std::uint32_t pair(std::uint32_t codes, std::uint32_t word) {
    if (F16 && !Scaled && Type == DType::e4m3) return ptx::e4m3_as_f16(codes);
    if (!Scaled && Type == DType::i8) {
      // Two's complement is the low seven bits less the top one, and both fit under a number whose steps
      // are 1.
      constexpr std::uint32_t kBases = Format<Math::int4, F16>::kBase * 0x10001;
      const std::uint32_t spread = __byte_perm(codes, 0, 0x4140);
      const std::uint32_t low = bits_under(0x007F007F, spread, kBases);
      const std::uint32_t top = bits_under(0x00800080, spread, kBases);
      return subtract_pairs<F16>(low, top);
    }
    // A byte in the lowest bits of 2^23 is converted by one subtraction.
    const auto integer = [&](int byte) {
      return __uint_as_float(__byte_perm(codes ^ 0x8080, 0x4B000000, 0x7440 + byte)) - (0x1p23F + 128);
    };
    const float2 two = Type == DType::i8 ? float2{integer(0), integer(1)} : ptx::widen_e4m3(codes);
    // bf16 holds every code, so its bits need only be cut.
    if (!F16 && !Scaled) return __byte_perm(__float_as_uint(two.x), __float_as_uint(two.y), 0x7632);
    const float scale = Scaled ? __uint_as_float(word) : 1;
    return F16 ? ptx::pack_f16(two.x * scale, two.y * scale) : ptx::pack_bf16(two.x * scale, two.y * scale);
  }
};

/// INT4 beside E4M3 tokens. A magnitude in a byte's low nibble is an E4M3 number already, in units of 2^-9.
struct Fp8Weights {
  struct alignas(8) Scale {
    float factor;
    std::uint32_t zero_points;  ///< Each byte has it.
  };

  /// It reads only the lowest four bits of `zero_point`.
  GEMMSMITH_DEVICE static Scale scale(float scale, std::uint32_t zero_point) {
    return {scale * 0x1p9F, zero_point % 16 * 0x01010101};
  }

  /// It takes the low nibble of each byte.
  GEMMSMITH_DEVICE static std::uint32_t four(std::uint32_t codes, std::uint32_t zero_points) {
    const std::uint32_t nibbles = codes & 0x0F0F0F0F;
    const std::uint32_t signs = zero_points + 0x7F7F7F7F - nibbles;
    return bits_under(0x80808080, signs, __vabsdiffu4(nibbles, zero_points));
  }
};

}  // namespace gemmsmith::stages

// Eight neighbouring elements of a row, which is what a thread loads, quantises and stores at once.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/common/numbers.hpp"
#include "gemmsmith/stages/ptx/convert.cuh"

namespace gemmsmith::cuda {

inline constexpr int kOctet = 8;
using Floats = float[kOctet];

/// `Type` is f32, f16 or bf16.
template <DType Type>
struct alignas(16) Octet {
  static constexpr int kWords = kOctet * bits_of(Type) / 32;
  std::uint32_t words[kWords];

  GEMMSMITH_DEVICE void unpack(Floats& values) const {
#pragma unroll
    for (int i = 0; i < kOctet; ++i) {
      if constexpr (Type == DType::f32) {
        values[i] = __uint_as_float(words[i]);
      } else if constexpr (Type == DType::bf16) {
        values[i] = __uint_as_float(i % 2 == 0 ? words[i / 2] << 16 : words[i / 2] & 0xFFFF0000);
      } else {
        values[i] = stages::decode_f16(words[i / 2] >> i % 2 * 16);
      }
    }
  }

  GEMMSMITH_DEVICE void pack(const Floats& values) {
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      if constexpr (Type == DType::f32) {
        words[i] = __float_as_uint(values[i]);
      } else {
        words[i] = Type == DType::bf16 ? stages::ptx::pack_bf16(values[2 * i], values[2 * i + 1])
                                       : stages::ptx::pack_f16(values[2 * i], values[2 * i + 1]);
      }
    }
  }
};

/// Returns the bits of the largest magnitude as a float. Their order as integers puts NaN on top.
template <int Count, DType Type>
GEMMSMITH_DEVICE std::uint32_t largest_of(const Octet<Type>* octets) {
  // Without a sign, the greatest code is the most negative number. With one, it is the most positive.
  std::uint32_t negative = 0;
  std::uint32_t positive = 0;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
#pragma unroll
    for (const std::uint32_t word : octets[i].words) {
      negative = Type == DType::f32 ? max(negative, word) : __vmaxu2(negative, word);
      positive = Type == DType::f32 ? max(static_cast<int>(positive), static_cast<int>(word))
                                    : __vmaxs2(positive, word);
    }
  }
  if (Type == DType::f32) return max(negative & stages::kFloatMagnitude, positive);
  const std::uint32_t most = __vmaxu2(negative & 0x7FFF7FFF, positive);
  const std::uint32_t code = max(most >> 16, most & 0xFFFF);
  return Type == DType::bf16 ? code << 16
                             : __float_as_uint(stages::decode_f16(code)) & stages::kFloatMagnitude;
}

/// Gives the quotients of IEEE division, wherever they matter to a code, for a few multiplications each. The
/// rounded reciprocal, and one correction by the exact remainder, round correctly as long as nothing
/// overflows or underflows. So both numbers first lose the divisor's exponent.
class Divider {
 public:
  GEMMSMITH_DEVICE explicit Divider(float divisor) {
    unit_ = __uint_as_float((254 - max(1U, min(253U, __float_as_uint(divisor) >> 23))) << 23);
    divisor_ = divisor * unit_;
    reciprocal_ = __frcp_rn(divisor_);
  }

  /// Unless it is `Bounded`, a quotient that overflows saturates. Otherwise it may be NaN.
  template <bool Bounded>
  [[nodiscard]] GEMMSMITH_DEVICE float divide(float value) const {
    float dividend = value * unit_;
    // Beyond 2^20 every type saturates.
    if (!Bounded) asm("min.NaN.f32 %0, %0, 0f49800000; max.NaN.f32 %0, %0, 0fC9800000;" : "+f"(dividend));
    const float rough = __fmul_rn(dividend, reciprocal_);
    // With the remainder negated, -0 keeps its sign.
    return fmaf(-fmaf(rough, divisor_, -dividend), reciprocal_, rough);
  }

  /// Returns that of one lane in each group of `width`.
  [[nodiscard]] GEMMSMITH_DEVICE Divider of_lane(int lane, int width) const {
    Divider other = *this;
    other.unit_ = __shfl_sync(~0U, unit_, lane, width);
    other.divisor_ = __shfl_sync(~0U, divisor_, lane, width);
    other.reciprocal_ = __shfl_sync(~0U, reciprocal_, lane, width);
    return other;
  }

 private:
  float unit_;
  float divisor_;
  float reciprocal_;
};

/// `Type` is e4m3, e5m2 or i8.
template <DType Type>
GEMMSMITH_DEVICE std::uint64_t encode_bytes(const Floats& values) {
  const auto encode_pairs = [&](auto encode) {
    const auto word = [&](int i) {
      std::uint32_t four;
      asm("mov.b32 %0, {%1, %2};"
          : "=r"(four)
          : "h"(static_cast<std::uint16_t>(encode(values[i], values[i + 1]))),
            "h"(static_cast<std::uint16_t>(encode(values[i + 2], values[i + 3]))));
      return four;
    };
    return word(0) | std::uint64_t{word(4)} << 32;
  };
  if (Type == DType::i8) {
    return encode_pairs([](float low, float high) {
      std::uint32_t pair;
      asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, 0;"
          : "=r"(pair)
          : "r"(__float2int_rn(high)), "r"(__float2int_rn(low)));
      return pair;
    });
  }
#if __CUDA_ARCH__ >= 890
  if (Type == DType::e4m3)
    return encode_pairs([](float low, float high) { return stages::ptx::pack_e4m3(low, high); });
  return encode_pairs([](float low, float high) { return stages::ptx::pack_e5m2(low, high); });
#else
  return encode_pairs([](float low, float high) {
    return stages::encode_fp8(Type, low) | stages::encode_fp8(Type, high) << 8;
  });
#endif
}

/// Adding 2^22 times a magnitude's binade rounds it to e2m1's steps there, and leaves their count in the
/// lowest bits. The bits above never reach the 16 that four codes fill. A quotient that overflowed to NaN
/// saturates, so the signs come from the `values`.
GEMMSMITH_DEVICE std::uint32_t encode_nibbles(const Floats& quotients, const Floats& values) {
  std::uint32_t halves[2] = {};
#pragma unroll
  for (int i = kOctet - 1; i >= 0; --i) {
    const float magnitude = fminf(fabsf(quotients[i]), 6);
    const std::uint32_t binade = __float_as_uint(fmaxf(magnitude, 1)) & stages::kFloatInfinity;
    const std::uint32_t steps = __float_as_uint(fmaf(__uint_as_float(binade), 0x1p22F, magnitude));
    halves[i / 4] = 16 * halves[i / 4] + steps + (binade >> 22);
  }
  const auto top_bytes = [&](int first) {
    const auto two = [&](int i) {
      return __byte_perm(__float_as_uint(values[i]), __float_as_uint(values[i + 2]), 0x73);
    };
    return __byte_perm(two(first), two(first + 4), 0x5410);
  };
  constexpr std::uint32_t kBiases = 254 * 0x1111;
  return __byte_perm(halves[0] - kBiases, halves[1] - kBiases, 0x5410) | (top_bytes(0) >> 4 & 0x08080808) |
         (top_bytes(1) & 0x80808080);
}

/// A branch would take the arithmetic in with it, and the octets would no longer overlap.
GEMMSMITH_DEVICE void store_if(bool wanted, std::uint32_t* to, std::uint32_t codes) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; @p st.global.b32 [%0], %1;}" ::"l"(to), "r"(codes),
               "r"(int{wanted}));
}
GEMMSMITH_DEVICE void store_if(bool wanted, std::uint64_t* to, std::uint64_t codes) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; @p st.global.b64 [%0], %1;}" ::"l"(to), "l"(codes),
               "r"(int{wanted}));
}

}  // namespace gemmsmith::cuda

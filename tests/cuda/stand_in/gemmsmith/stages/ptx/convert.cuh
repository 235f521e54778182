// Stands in for the header of this name on the host, so that the formats of weights compile as C++.
#pragma once

#include <bit>
#include <cstdint>
#include <functional>

#include "gemmsmith/stages/common/numbers.hpp"

struct float2 {
  float x;
  float y;
};

inline float __uint_as_float(std::uint32_t bits) { return std::bit_cast<float>(bits); }
inline std::uint32_t __float_as_uint(float value) { return std::bit_cast<std::uint32_t>(value); }

inline std::uint32_t __byte_perm(std::uint32_t low, std::uint32_t high, std::uint32_t selector) {
  const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
  std::uint32_t result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xFF) << 8 * i;
  return result;
}

/// Only Hopper's loops call it.
std::uint32_t __vabsdiffu4(std::uint32_t left, std::uint32_t right);

namespace gemmsmith::stages::ptx {

inline std::uint32_t pack_bf16(float low, float high) {
  return encode_bf16(low) | encode_bf16(high) * 0x10000U;
}
inline std::uint32_t pack_f16(float low, float high) { return encode_f16(low) | encode_f16(high) * 0x10000U; }

inline float2 widen_e4m3(std::uint32_t codes) {
  return {decode_fp8(DType::e4m3, codes), decode_fp8(DType::e4m3, codes >> 8)};
}
inline std::uint32_t e4m3_as_f16(std::uint32_t codes) {
  const float2 two = widen_e4m3(codes);
  return pack_f16(two.x, two.y);
}

inline std::uint32_t low_twice(std::uint32_t pair) { return (pair & 0xFFFF) * 0x10001; }
inline std::uint32_t high_twice(std::uint32_t pair) { return (pair >> 16) * 0x10001; }

template <auto kDecode, auto kPack, typename Operation>
std::uint32_t on_pairs(std::uint32_t left, std::uint32_t right) {
  return kPack(Operation()(kDecode(left), kDecode(right)),
               Operation()(kDecode(left >> 16), kDecode(right >> 16)));
}

inline constexpr auto multiply_bf16x2 = on_pairs<decode_bf16, pack_bf16, std::multiplies<>>;
inline constexpr auto multiply_f16x2 = on_pairs<decode_f16, pack_f16, std::multiplies<>>;
inline constexpr auto subtract_bf16x2 = on_pairs<decode_bf16, pack_bf16, std::minus<>>;
inline constexpr auto subtract_f16x2 = on_pairs<decode_f16, pack_f16, std::minus<>>;

}  // namespace gemmsmith::stages::ptx

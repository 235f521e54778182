// Conversions, and arithmetic on pairs of 16-bit floats. Of two floats, the first lands in the low half.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/common/e4m3.hpp"
#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::stages::ptx {

/// A cast that the optimiser cannot see through. If it could, it would carry wgmma's sums as integers and
/// convert them inside the main loop, which makes ptxas serialise the loop.
GEMMSMITH_DEVICE std::uint32_t bits_of_sum(float sum) {
  std::uint32_t bits;
  asm("mov.b32 %0, %1;" : "=r"(bits) : "f"(sum));
  return bits;
}
GEMMSMITH_DEVICE std::uint32_t bits_of_sum(int sum) { return sum; }

GEMMSMITH_DEVICE std::uint32_t pack_bf16(float low, float high) {
  std::uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

GEMMSMITH_DEVICE std::uint32_t pack_f16(float low, float high) {
  std::uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

GEMMSMITH_DEVICE std::uint16_t pack_e4m3(float low, float high) {
  std::uint16_t pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
}

GEMMSMITH_DEVICE std::uint16_t pack_e5m2(float low, float high) {
  std::uint16_t pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  return pair;
}

GEMMSMITH_DEVICE std::uint32_t low_twice(std::uint32_t pair) {
  asm("{.reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {low, low};}" : "+r"(pair));
  return pair;
}

GEMMSMITH_DEVICE std::uint32_t high_twice(std::uint32_t pair) {
  asm("{.reg .b16 low, high; mov.b32 {low, high}, %0; mov.b32 %0, {high, high};}" : "+r"(pair));
  return pair;
}

GEMMSMITH_DEVICE std::uint32_t fma_bf16x2(std::uint32_t left, std::uint32_t right, std::uint32_t addend) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(left) : "r"(right), "r"(addend));
  return left;
}

GEMMSMITH_DEVICE std::uint32_t multiply_bf16x2(std::uint32_t left, std::uint32_t right) {
#if __CUDA_ARCH__ >= 900
  asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(left) : "r"(right));
  return left;
#else
  return fma_bf16x2(left, right, 0x80008000);  // -0
#endif
}

GEMMSMITH_DEVICE std::uint32_t multiply_f16x2(std::uint32_t left, std::uint32_t right) {
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(left) : "r"(right));
  return left;
}

GEMMSMITH_DEVICE std::uint32_t subtract_bf16x2(std::uint32_t left, std::uint32_t right) {
#if __CUDA_ARCH__ >= 900
  asm("sub.rn.bf16x2 %0, %0, %1;" : "+r"(left) : "r"(right));
  return left;
#else
  return fma_bf16x2(right, 0xBF80BF80, left);  // -1
#endif
}

GEMMSMITH_DEVICE std::uint32_t subtract_f16x2(std::uint32_t left, std::uint32_t right) {
  asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(left) : "r"(right));
  return left;
}

GEMMSMITH_DEVICE std::uint32_t max_bf16x2(std::uint32_t left, std::uint32_t right) {
  asm("max.bf16x2 %0, %0, %1;" : "+r"(left) : "r"(right));
  return left;
}

#if __CUDA_ARCH__ >= 890
/// Four E4M3 as two pairs of f16.
GEMMSMITH_DEVICE void widen_e4m3(std::uint32_t codes, std::uint32_t& first, std::uint32_t& second) {
  asm("{.reg .b16 low, high; mov.b32 {low, high}, %2; cvt.rn.f16x2.e4m3x2 %0, low; cvt.rn.f16x2.e4m3x2 %1, "
      "high;}"
      : "=r"(first), "=r"(second)
      : "r"(codes));
}

/// These two take the lowest two codes.
GEMMSMITH_DEVICE std::uint32_t e4m3_as_f16(std::uint32_t codes) {
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(codes) : "h"(static_cast<std::uint16_t>(codes)));
  return codes;
}

GEMMSMITH_DEVICE float2 widen_e4m3(std::uint32_t codes) {
  float2 two;
  asm("{.reg .b32 pair; .reg .b16 low, high; cvt.rn.f16x2.e4m3x2 pair, %2; mov.b32 {low, high}, pair;\n"
      "cvt.f32.f16 %0, low; cvt.f32.f16 %1, high;}"
      : "=f"(two.x), "=f"(two.y)
      : "h"(static_cast<std::uint16_t>(codes)));
  return two;
}
#else
GEMMSMITH_DEVICE std::uint32_t e4m3_as_f16(std::uint32_t codes) {
  return multiply_f16x2(tiny_e4m3_pair(codes), 0x5C005C00);  // 2^8
}

GEMMSMITH_DEVICE void widen_e4m3(std::uint32_t codes, std::uint32_t& first, std::uint32_t& second) {
  first = e4m3_as_f16(codes);
  second = e4m3_as_f16(codes >> 16);
}

GEMMSMITH_DEVICE float2 widen_e4m3(std::uint32_t codes) {
  float2 two;
  asm("{.reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high;}"
      : "=f"(two.x), "=f"(two.y)
      : "r"(e4m3_as_f16(codes)));
  return two;
}
#endif

}  // namespace gemmsmith::stages::ptx

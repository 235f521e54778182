#pragma once

#include <cstdint>
#include <string_view>

#include "gemmsmith/export.hpp"

namespace gemmsmith {

/// Element types. `e2m1` and `u4` pack two elements a byte, the even one in the low nibble.
enum class DType : std::uint8_t {
  f64,
  f32,
  f16,
  bf16,
  e4m3,
  e5m2,
  e4m3_fnuz,
  e5m2_fnuz,
  i8,
  i32,
  e2m1,
  e8m0,
  u4  ///< INT4 weights: 0 to 15, from which a zero point is subtracted.
};

constexpr int bits_of(DType type) {
  switch (type) {
    case DType::f64: return 64;
    case DType::f32:
    case DType::i32: return 32;
    case DType::f16:
    case DType::bf16: return 16;
    case DType::e2m1:
    case DType::u4: return 4;
    case DType::e4m3:
    case DType::e5m2:
    case DType::e4m3_fnuz:
    case DType::e5m2_fnuz:
    case DType::i8:
    case DType::e8m0: break;
  }
  return 8;
}

/// Bytes that `count` elements occupy.
constexpr std::int64_t bytes_of(DType type, std::int64_t count) {
  return bits_of(type) < 8 ? (count + 1) / 2 : count * (bits_of(type) / 8);
}

constexpr bool is_fp8(DType type) { return type >= DType::e4m3 && type <= DType::e5m2_fnuz; }
constexpr bool is_4bit(DType type) { return type == DType::e2m1 || type == DType::u4; }
constexpr bool is_16bit(DType type) { return type == DType::f16 || type == DType::bf16; }
constexpr bool is_f32_or_16bit(DType type) { return type == DType::f32 || is_16bit(type); }

GEMMSMITH_API std::string_view name_of(DType type);
GEMMSMITH_API DType parse_dtype(std::string_view name);

}  // namespace gemmsmith

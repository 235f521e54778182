// Conversions between the stored types and the arithmetic ones. All round to nearest, ties to even.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "gemmsmith/dtype.hpp"
#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::stages {

GEMMSMITH_HD float float_from_bits(std::uint32_t bits) {
  float value = 0;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

GEMMSMITH_HD std::uint32_t bits_from_float(float value) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

inline constexpr std::uint32_t kFloatInfinity = 0x7F800000;
inline constexpr std::uint32_t kFloatNan = 0x7FC00000;
inline constexpr std::uint32_t kFloatMagnitude = 0x7FFFFFFF;

/// The value of a finite, unsigned code with `fraction` fraction bits.
GEMMSMITH_HD float decode_magnitude(std::uint32_t code, int fraction, int bias) {
  if ((code >> fraction) == 0)
    return static_cast<float>(code) * float_from_bits((128 - bias - fraction) << 23);
  return float_from_bits((code << (23 - fraction)) + ((127 - bias) << 23));
}

/// The nearest unsigned code, at most `limit`. `magnitude` holds the bits of a float that is not NaN.
GEMMSMITH_HD std::uint32_t encode_magnitude(std::uint32_t magnitude, int fraction, int bias,
                                            std::uint32_t limit) {
  const int dropped = 23 - fraction;
  const std::uint32_t least_normal = (128 - bias) << 23;
  if (magnitude < least_normal) {
    // Adding a number whose last place is the least subnormal makes the FPU do the rounding.
    const std::uint32_t anchor = least_normal + (dropped << 23);
    return bits_from_float(float_from_bits(magnitude) + float_from_bits(anchor)) - anchor;
  }
  const std::uint32_t rebased = magnitude - ((127 - bias) << 23);
  const std::uint32_t code = (rebased + (1U << (dropped - 1)) - 1 + ((rebased >> dropped) & 1)) >> dropped;
  return code < limit ? code : limit;
}

GEMMSMITH_HD float decode_bf16(std::uint16_t code) { return float_from_bits(std::uint32_t{code} << 16); }

GEMMSMITH_HD std::uint16_t encode_bf16(float value) {
#ifdef __CUDA_ARCH__
  std::uint16_t code;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(code) : "f"(value));
  return code;
#else
  const std::uint32_t bits = bits_from_float(value);
  if ((bits & kFloatMagnitude) > kFloatInfinity) return 0x7FFF;
  return static_cast<std::uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
#endif
}

GEMMSMITH_HD float decode_f16(std::uint16_t code) {
#ifdef __CUDA_ARCH__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(code));
  return value;
#else
  const std::uint32_t magnitude = code & 0x7FFFU;
  if (magnitude > 0x7C00) return float_from_bits(kFloatNan);
  const float value =
      magnitude == 0x7C00 ? float_from_bits(kFloatInfinity) : decode_magnitude(magnitude, 10, 15);
  return (code & 0x8000U) != 0 ? -value : value;
#endif
}

GEMMSMITH_HD std::uint16_t encode_f16(float value) {
#ifdef __CUDA_ARCH__
  std::uint16_t code;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(code) : "f"(value));
  return code;
#else
  const std::uint32_t bits = bits_from_float(value);
  if ((bits & kFloatMagnitude) > kFloatInfinity) return 0x7FFF;
  return static_cast<std::uint16_t>(((bits >> 16) & 0x8000) |
                                    encode_magnitude(bits & kFloatMagnitude, 10, 15, 0x7C00));
#endif
}

struct Fp8Format {
  int fraction;
  int bias;
  std::uint32_t largest;  ///< The largest finite code.
  bool fnuz;              ///< 0x80 is the only NaN, and there is no -0.
};

GEMMSMITH_HD constexpr Fp8Format fp8_format(DType type) {
  if (type == DType::e4m3) return {3, 7, 0x7E, false};
  if (type == DType::e5m2) return {2, 15, 0x7B, false};
  return type == DType::e4m3_fnuz ? Fp8Format{3, 8, 0x7F, true} : Fp8Format{2, 16, 0x7F, true};
}

GEMMSMITH_HD float decode_fp8(DType type, std::uint8_t code) {
  const Fp8Format format = fp8_format(type);
  const std::uint32_t magnitude = code & 0x7FU;
  float value = decode_magnitude(magnitude, format.fraction, format.bias);
  if (magnitude > format.largest || (format.fnuz && code == 0x80)) {
    value = float_from_bits(magnitude == 0x7C ? kFloatInfinity : kFloatNan);
  }
  return (code & 0x80U) != 0 ? -value : value;
}

/// Saturates: whatever lies beyond the largest finite value becomes that value. NaN stays NaN.
GEMMSMITH_HD std::uint8_t encode_fp8(DType type, float value) {
  const Fp8Format format = fp8_format(type);
  const std::uint32_t bits = bits_from_float(value);
  if ((bits & kFloatMagnitude) > kFloatInfinity) return format.fnuz ? 0x80 : 0x7F;
  const std::uint32_t code =
      encode_magnitude(bits & kFloatMagnitude, format.fraction, format.bias, format.largest);
  return static_cast<std::uint8_t>(format.fnuz && code == 0 ? 0 : ((bits >> 24) & 0x80) | code);
}

GEMMSMITH_HD float decode_e2m1(std::uint8_t nibble) {
  const float value = decode_magnitude(nibble & 7U, 1, 1);
  return (nibble & 8U) != 0 ? -value : value;
}

/// Saturates at 6. The type has no NaN, so NaN saturates too.
GEMMSMITH_HD std::uint8_t encode_e2m1(float value) {
  const std::uint32_t bits = bits_from_float(value);
  return static_cast<std::uint8_t>(((bits >> 28) & 8) | encode_magnitude(bits & kFloatMagnitude, 1, 1, 7));
}

GEMMSMITH_HD float decode_e8m0(std::uint8_t code) {
  if (code == 0xFF) return float_from_bits(kFloatNan);
  return float_from_bits(code == 0 ? 0x00400000U : std::uint32_t{code} << 23);
}

/// Rounds, saturates, and turns NaN into 0.
template <typename Real>
GEMMSMITH_HD std::int32_t encode_integer(Real value, std::int32_t largest) {
  if (value >= static_cast<Real>(largest)) return largest;
  if (value <= static_cast<Real>(-largest - 1)) return -largest - 1;
  return std::isnan(value) ? 0 : static_cast<std::int32_t>(std::rint(value));
}

/// Element `index` of an array of f32, f16 or bf16.
GEMMSMITH_HD float load_float(const void* data, DType type, std::int64_t index) {
  if (type == DType::f32) return static_cast<const float*>(data)[index];
  const std::uint16_t code = static_cast<const std::uint16_t*>(data)[index];
  return type == DType::bf16 ? decode_bf16(code) : decode_f16(code);
}

GEMMSMITH_HD void store_float(void* data, DType type, std::int64_t index, float value) {
  if (type == DType::f32) {
    static_cast<float*>(data)[index] = value;
  } else {
    static_cast<std::uint16_t*>(data)[index] = type == DType::bf16 ? encode_bf16(value) : encode_f16(value);
  }
}

/// Element `index` of an array of any type.
template <typename Real = float>
GEMMSMITH_HD Real load_element(const void* data, DType type, std::int64_t index) {
  const auto* bytes = static_cast<const std::uint8_t*>(data);
  switch (type) {
    case DType::f32:
    case DType::f16:
    case DType::bf16: return load_float(data, type, index);
    case DType::f64: return static_cast<Real>(static_cast<const double*>(data)[index]);
    case DType::i8: return static_cast<const std::int8_t*>(data)[index];
    case DType::i32: return static_cast<Real>(static_cast<const std::int32_t*>(data)[index]);
    case DType::e2m1:
    case DType::u4: {
      const auto nibble = static_cast<std::uint8_t>((bytes[index / 2] >> (index % 2 * 4)) & 15);
      return type == DType::u4 ? static_cast<float>(nibble) : decode_e2m1(nibble);
    }
    case DType::e8m0: return decode_e8m0(bytes[index]);
    case DType::e4m3:
    case DType::e5m2:
    case DType::e4m3_fnuz:
    case DType::e5m2_fnuz: break;
  }
  return decode_fp8(type, bytes[index]);
}

/// Writes element `index` of an array of any type that D may have.
template <typename Real>
GEMMSMITH_HD void store_element(void* data, DType type, std::int64_t index, Real value) {
  const auto narrow = static_cast<float>(value);
  switch (type) {
    case DType::bf16: static_cast<std::uint16_t*>(data)[index] = encode_bf16(narrow); break;
    case DType::f16: static_cast<std::uint16_t*>(data)[index] = encode_f16(narrow); break;
    case DType::f32: static_cast<float*>(data)[index] = narrow; break;
    case DType::f64: static_cast<double*>(data)[index] = value; break;
    case DType::i32: static_cast<std::int32_t*>(data)[index] = encode_integer(value, INT32_MAX); break;
    case DType::i8:
      static_cast<std::int8_t*>(data)[index] = static_cast<std::int8_t>(encode_integer(value, INT8_MAX));
      break;
    case DType::e4m3:
    case DType::e5m2:
    case DType::e4m3_fnuz:
    case DType::e5m2_fnuz: static_cast<std::uint8_t*>(data)[index] = encode_fp8(type, narrow); break;
    case DType::e2m1:
    case DType::e8m0:
    case DType::u4: break;
  }
}

}  // namespace gemmsmith::stages

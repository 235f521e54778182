// E4M3 on cards that have no instruction to convert it.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::stages {

/// The lowest two codes as a pair of f16 with 2^-8 of their values, subnormal or not.
GEMMSMITH_HD constexpr std::uint32_t tiny_e4m3_pair(std::uint32_t codes) {
  const std::uint32_t spread = (codes & 0xFFU) | (codes << 8 & 0xFF0000U);
  const std::uint32_t magnitudes = spread & 0x007F007FU;
  // Only NaN carries, into the bit that fills f16's exponent.
  const std::uint32_t with_nan = magnitudes | ((magnitudes + 0x00010001U) & 0x00800080U);
  return with_nan * 128 + (spread - magnitudes) * 256;
}

}  // namespace gemmsmith::stages

// How packed MXFP4 keeps four pairs of weights in a word. A pair becomes two bf16 by putting each sign on
// bf16's and the other three bits on the edge between exponent and fraction, which gives 2^-126 of the value,
// subnormal or not. Widening bounds the speed in decode, so the bits lie where that takes fewest
// instructions.
#pragma once

#include <bit>
#include <cstdint>

#include "gemmsmith/stages/portable.hpp"

namespace gemmsmith::stages {

inline constexpr std::uint32_t kTinyPairBits = 0x81C081C0;

/// Three pairs are a rotation away. One multiplication spreads the bits that those leave over.
GEMMSMITH_HD constexpr std::uint32_t tiny_pair(std::uint32_t word, int pair) {
  return (pair < 3 ? std::rotr(word, 3 * pair) : (word & 0x001B001BU) * 0x4108U) & kTinyPairBits;
}

/// The bits of a word from which `tiny_pair` gives `tiny`.
GEMMSMITH_HD constexpr std::uint32_t stow_tiny_pair(std::uint32_t tiny, int pair) {
  if (pair < 3) return std::rotl(tiny, 3 * pair);
  return (tiny >> 3 & 0x00180018U) | (tiny >> 8 & 0x00010001U) | (tiny >> 14 & 0x00020002U);
}

/// From and to the byte that holds the pair in plain MXFP4.
GEMMSMITH_HD constexpr std::uint32_t to_tiny_pair(std::uint32_t byte) {
  return ((byte | byte << 12) & 0x000F000FU) * 0x1040U & kTinyPairBits;
}
GEMMSMITH_HD constexpr std::uint32_t from_tiny_pair(std::uint32_t tiny) {
  const std::uint32_t nibbles = (tiny >> 6 | tiny >> 12) & 0x000F000FU;
  return (nibbles | nibbles >> 12) & 0xFFU;
}

}  // namespace gemmsmith::stages

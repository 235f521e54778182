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

/// The same pair on the edge of two f16, where it is 2^-14 of the value. Signs and magnitudes move apart.
GEMMSMITH_HD constexpr std::uint32_t tiny_f16_pair(std::uint32_t word, int pair) {
  const std::uint32_t signs = pair < 3 ? std::rotr(word, 3 * pair) : word << 14;
  std::uint32_t magnitudes = pair == 0 ? word << 3 : std::rotr(word, 3 * pair - 3);
  if (pair == 3) magnitudes = (word & 0x001B001BU) * 0x840U;
  return (signs & 0x80008000U) | (magnitudes & 0x0E000E00U);
}

/// What a weight becomes before it is multiplied. Real weights have scales that the quick ways can take.
enum class Widening : std::uint8_t {
  bf16,        ///< With any scale.
  quick_bf16,  ///< Scales below 2 have room for the factor 2^126, which saves a multiplication.
  quick_f16,   ///< With scales from 2^-23 to 2, f16 holds every weight exactly, and the scale times 2^14.
};

/// Has the top bit of some byte set unless all four e8m0 codes suit the way of widening.
template <Widening W>
GEMMSMITH_HD constexpr std::uint32_t misfits(std::uint32_t codes) {
  if (W != Widening::quick_f16) return W == Widening::bf16 ? 0 : codes;
  return (codes - 0x01010101U) | ~(codes + 0x18181818U);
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

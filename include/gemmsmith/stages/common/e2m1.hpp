// How packed MXFP4 keeps four pairs of weights in a word. A pair becomes two bf16 by putting each sign on
// bf16's and the other three bits on the edge between exponent and fraction, which gives 2^-126 of the value,
// subnormal or not. Dequantization bounds the speed in decode, so the bits lie where that takes fewest
// instructions.
#pragma once

#include <bit>
#include <cstdint>

#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::stages {

inline constexpr std::uint32_t kTinyPairBits = 0x81C081C0;

/// Three pairs are a rotation away. One multiplication spreads the bits that those leave over.
GEMMSMITH_HD constexpr std::uint32_t tiny_pair(std::uint32_t word, int pair) {
  return (pair < 3 ? std::rotr(word, 3 * pair) : (word & 0x001B001BU) * 0x4108U) & kTinyPairBits;
}

/// The bits of `chosen` that `mask` has, and the others of `rest`, in one instruction.
GEMMSMITH_HD std::uint32_t bits_under(std::uint32_t mask, std::uint32_t chosen, std::uint32_t rest) {
#ifdef __CUDA_ARCH__
  asm("lop3.b32 %0, %1, %2, %0, 0xCA;" : "+r"(rest) : "r"(mask), "r"(chosen));
  return rest;
#else
  return (chosen & mask) | (rest & ~mask);
#endif
}

/// The same pair on the edge of two f16, where it is 2^-14 of the value. Its magnitudes lie three bits nearer
/// to its signs, so the two move apart: for the middle pairs in one step. Shifts and masks share one unit,
/// which bounds the speed, so shifts to the left are multiplications, by factors that ptxas cannot turn back.
GEMMSMITH_HD std::uint32_t tiny_f16_pair(std::uint32_t word, int pair) {
  constexpr std::uint32_t kSigns = 0x80008000;
  constexpr std::uint32_t kMagnitudes = 0x0E000E00;
  if (pair == 0) return bits_under(kSigns, word, word * 0x80000008U & kMagnitudes);
  const std::uint32_t rest = word & 0x001B001BU;
  if (pair == 3) return bits_under(kSigns, rest * 0x4003U, rest * 0x840U & kMagnitudes);
  const std::uint32_t middle = bits_under(0x80048004U, std::rotr(word, 3), word);
  return std::rotr(middle, 3 * pair - 3) & (kSigns | kMagnitudes);
}

/// What a weight becomes before it is multiplied. Real weights have scales that the quick ways can take.
enum class Dequantization : std::uint8_t {
  bf16,        ///< With any scale.
  quick_bf16,  ///< Scales below 2 have room for the factor 2^126, which saves a multiplication.
  quick_f16,   ///< With scales from 2^-23 to 1, f16 holds every weight exactly, and the scale times 2^14.
};

/// Has the top bit of some byte set unless all four e8m0 codes suit the way of dequantising.
template <Dequantization W>
GEMMSMITH_HD constexpr std::uint32_t misfits(std::uint32_t codes) {
  if (W != Dequantization::quick_f16) return W == Dequantization::bf16 ? 0 : codes;
  return codes | ~(codes + 0x18181818U);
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

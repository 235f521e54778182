// Packed weights on CUDA: [batch][ceil(K / P)][N][P], where a panel's P elements fill 128 bytes, or 64 of
// a 4-bit type, and K is padded with the code 0. One K step of any run of output channels is then contiguous.
// Scales stay as they are.
#pragma once

#include <cstdint>

#include "gemmsmith/dtype.hpp"
#include "gemmsmith/stages/common/e2m1.hpp"
#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::cuda {

/// log2 of P, since a division by a run-time value is slow on a GPU.
GEMMSMITH_HD constexpr int panel_shift(DType type) {
  switch (bits_of(type)) {
    case 64: return 4;
    case 32: return 5;
    case 16: return 6;
    default: return 7;
  }
}

GEMMSMITH_HD constexpr std::int64_t panel_elements(DType type) {
  return std::int64_t{1} << panel_shift(type);
}

/// Elements in the packed form of one matrix, padding included.
GEMMSMITH_HD constexpr std::int64_t packed_elements(DType type, std::int64_t n, std::int64_t k) {
  return n * stages::round_up(k, panel_elements(type));
}

/// Whether a panel keeps the order of K, so that readers may take 16 bytes at a time.
GEMMSMITH_HD constexpr bool panel_keeps_order(DType type) { return !is_4bit(type); }

/// In a panel of 4-bit codes, element 32b + 8w + 2q + e is half e of pair w in word 4q + b, for b, w and q
/// below 4 and e below 2. Lane q of a fragment then loads its share of the panel at once, and each word of
/// that has one mx scale. This counts as if a word held its pairs byte by byte.
GEMMSMITH_HD constexpr int nibble_place(int element) {
  return (element >> 1 & 3) * 32 + (element >> 5) * 8 + (element >> 3 & 3) * 2 + (element & 1);
}

/// A pair of a packed word as a plain byte. Half e of pair w lies at bit 16e + 4w if the type is u4.
GEMMSMITH_HD constexpr std::uint32_t plain_pair(DType type, std::uint32_t word, int pair) {
  if (type == DType::e2m1) return stages::from_tiny_pair(stages::tiny_pair(word, pair));
  return (word >> 4 * pair & 0x0FU) | (word >> (12 + 4 * pair) & 0xF0U);
}

/// The bits of a word from which `plain_pair` gives `byte`.
GEMMSMITH_HD constexpr std::uint32_t packed_pair(DType type, std::uint32_t byte, int pair) {
  if (type == DType::e2m1) return stages::stow_tiny_pair(stages::to_tiny_pair(byte), pair);
  return ((byte | byte << 12) & 0x000F000FU) << 4 * pair;
}

/// Word b of lane q, from the four plain words of elements 32b to 32b + 31.
GEMMSMITH_HD constexpr std::uint32_t packed_word(DType type, const std::uint32_t (&plain)[4], int q) {
  std::uint32_t word = 0;
  for (int w = 0; w < 4; ++w) word |= packed_pair(type, plain[w] >> 8 * q & 0xFFU, w);
  return word;
}

/// The plain word of elements 32b + 8w to 32b + 8w + 7, from word b of the four lanes.
GEMMSMITH_HD constexpr std::uint32_t plain_word(DType type, const std::uint32_t (&packed)[4], int w) {
  std::uint32_t word = 0;
  for (int q = 0; q < 4; ++q) word |= plain_pair(type, packed[q], w) << 8 * q;
  return word;
}

/// Where element `depth` of output channel `line` lies in a packed matrix of `n` channels.
GEMMSMITH_HD constexpr std::int64_t packed_index(DType type, std::int64_t n, std::int64_t line,
                                                 std::int64_t depth) {
  const int shift = panel_shift(type);
  const auto element = static_cast<int>(depth & (panel_elements(type) - 1));
  return (((depth >> shift) * n + line) << shift) +
         (panel_keeps_order(type) ? element : nibble_place(element));
}

}  // namespace gemmsmith::cuda

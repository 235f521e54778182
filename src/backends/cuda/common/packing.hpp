// Packed weights on CUDA: [batch][ceil(K / P)][N][P], where a panel's P elements fill 128 bytes, or 64 of
// e2m1, and K is padded with zeros. One K step of any run of output channels is then contiguous. Scales stay
// as they are.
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
GEMMSMITH_HD constexpr bool panel_keeps_order(DType type) { return type != DType::e2m1; }

/// In a panel of e2m1, element 32b + 8w + 2q + e is half e of pair w in word 4q + b, for b, w and q below 4
/// and e below 2. Lane q of a fragment then loads its share of the panel at once, and each word of that has
/// one mx scale. This counts as if a word held its pairs byte by byte.
GEMMSMITH_HD constexpr int e2m1_place(int element) {
  return (element >> 1 & 3) * 32 + (element >> 5) * 8 + (element >> 3 & 3) * 2 + (element & 1);
}

/// The two e2m1 of a pair in a packed word, as a plain byte.
GEMMSMITH_HD constexpr std::uint32_t plain_e2m1_pair(std::uint32_t word, int pair) {
  return stages::from_tiny_pair(stages::tiny_pair(word, pair));
}

/// Word b of lane q, from the four plain words of elements 32b to 32b + 31.
GEMMSMITH_HD constexpr std::uint32_t packed_e2m1_word(const std::uint32_t (&plain)[4], int q) {
  std::uint32_t word = 0;
  for (int w = 0; w < 4; ++w)
    word |= stages::stow_tiny_pair(stages::to_tiny_pair(plain[w] >> 8 * q & 0xFFU), w);
  return word;
}

/// The plain word of elements 32b + 8w to 32b + 8w + 7, from word b of the four lanes.
GEMMSMITH_HD constexpr std::uint32_t plain_e2m1_word(const std::uint32_t (&packed)[4], int w) {
  std::uint32_t word = 0;
  for (int q = 0; q < 4; ++q) word |= plain_e2m1_pair(packed[q], w) << 8 * q;
  return word;
}

/// Where element `depth` of output channel `line` lies in a packed matrix of `n` channels.
GEMMSMITH_HD constexpr std::int64_t packed_index(DType type, std::int64_t n, std::int64_t line,
                                                 std::int64_t depth) {
  const int shift = panel_shift(type);
  const auto element = static_cast<int>(depth & (panel_elements(type) - 1));
  return (((depth >> shift) * n + line) << shift) + (panel_keeps_order(type) ? element : e2m1_place(element));
}

}  // namespace gemmsmith::cuda

// Packed weights on CUDA: [batch][ceil(K / P)][N][P], where a panel's P elements fill 128 bytes and K is
// padded with zeros. One K step of any run of output channels is then contiguous. Scales stay as they are.
#pragma once

#include <cstdint>

#include "gemmsmith/dtype.hpp"
#include "gemmsmith/stages/portable.hpp"

namespace gemmsmith::cuda {

inline constexpr int kPanelBytes = 128;

/// log2 of P, since a division by a run-time value is slow on a GPU.
GEMMSMITH_HD constexpr int panel_shift(DType type) {
  switch (bits_of(type)) {
    case 64: return 4;
    case 32: return 5;
    case 16: return 6;
    case 8: return 7;
    default: return 8;
  }
}

GEMMSMITH_HD constexpr std::int64_t panel_elements(DType type) {
  return std::int64_t{1} << panel_shift(type);
}

/// Elements in the packed form of one matrix, padding included.
GEMMSMITH_HD constexpr std::int64_t packed_elements(DType type, std::int64_t n, std::int64_t k) {
  return n * stages::round_up(k, panel_elements(type));
}

/// Where element `depth` of output channel `line` lies in a packed matrix of `n` channels.
GEMMSMITH_HD constexpr std::int64_t packed_index(DType type, std::int64_t n, std::int64_t line,
                                                 std::int64_t depth) {
  const int shift = panel_shift(type);
  return (((depth >> shift) * n + line) << shift) + (depth & (panel_elements(type) - 1));
}

/// Whether `packed_index` keeps the order of K inside a panel, so that readers may take 16 bytes at a time.
GEMMSMITH_HD constexpr bool panel_keeps_order(DType /*type*/) { return true; }

}  // namespace gemmsmith::cuda

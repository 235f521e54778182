// Packed weights serve every M and every instruction set. Types of 16 bits and more lie as panels do: groups
// of kGroup columns, each a row-major [K, kGroup] matrix. Narrower ones lie [N,K], in whole cache lines.
#pragma once

#include <cstddef>
#include <cstdint>

#include "gemmsmith/problem.hpp"
#include "model/cpu/config.hpp"

namespace gemmsmith::cpu {

/// Where an input's elements lie. A line is a row of A or a column of B.
struct Layout {
  bool along_k = false;  ///< Whether neighbours in memory are neighbours along K.
  std::int64_t ld = 0;
  std::int64_t group_stride = kGroup;  ///< From kGroup lines to the next, unless `along_k`.
  std::int64_t batch_stride = 0;

  [[nodiscard]] constexpr std::int64_t index(std::int64_t line, std::int64_t k) const {
    return along_k ? line * ld + k : line / kGroup * group_stride + line % kGroup + k * ld;
  }
};

/// Of B, be it plain or packed.
Layout weight_layout(const Problem& problem);

/// In these three, `problem.b` is plain.
std::size_t packed_bytes(const Problem& problem);
void pack(const Problem& problem, const void* plain, void* packed, int threads);
void unpack(const Problem& problem, const void* packed, void* plain, int threads);

}  // namespace gemmsmith::cpu

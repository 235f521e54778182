// What the threads of a block have in common: their indices, barriers, and their tile.
#pragma once

#include <cstdint>

#include "backends/hip/kernels/params.hpp"

namespace gemmsmith::hip {

template <typename Element, int kCount>
using Vector __attribute__((vector_size(sizeof(Element) * kCount))) = Element;

/// What one wide load or store moves.
using Chunk = Vector<std::uint32_t, 4>;
inline constexpr int kChunkBytes = sizeof(Chunk);
inline constexpr int kStepChunks = kStepBytes / kChunkBytes;

/// Opaque to the compiler, which would otherwise work out every address of every stage at the kernel's start,
/// and keep them in registers. A hot loop asks once, beforehand.
inline int thread_index() {
  std::uint32_t index = __builtin_amdgcn_workitem_id_x();
#ifdef __AMDGCN__
  asm volatile("" : "+v"(index));
#endif
  return static_cast<int>(index % kMostThreads);
}

inline std::uint32_t block_index() { return __builtin_amdgcn_workgroup_id_x(); }

/// For a value that all lanes have loaded alike. It then takes a scalar register.
inline std::uint32_t uniform(std::uint32_t value) { return __builtin_amdgcn_readfirstlane(value); }

inline void barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

/// The same arguments, but read anew. Otherwise the compiler loads all of them when the kernel starts, and
/// runs out of scalar registers.
template <typename Params>
const Params& reread(const Params& params) {
#ifdef __AMDGCN__
  auto* address = (const __attribute__((address_space(4))) Params*)&params;
  asm volatile("" : "+s"(address));
  return *(const Params*)address;
#else
  return params;  // NOLINT(bugprone-return-const-ref-from-parameter)
#endif
}

/// The lines of A or B that the rows of a tile stand for. With SwiGLU, the first half of B's rows are gates
/// and the second half their up projections, which lie `count` lines further on.
struct TileLines {
  std::int64_t batch;
  std::int64_t first;
  std::int64_t count;
  int span;    ///< Rows in the tile, or in each half. A power of two.
  int inside;  ///< How many of them exist.

  TileLines(const stages::Work& work, std::int64_t first_line, std::int64_t lines, int rows)
      : batch(work.batch),
        first(first_line),
        count(lines),
        span(rows),
        inside(static_cast<int>(std::min<std::int64_t>(rows, count - first))) {}

  /// Rows from this one to the edge of the matrix.
  [[nodiscard]] int left(int row) const { return inside - (row & (span - 1)); }
  /// Rows past the edge repeat the last line, so they may be loaded. Their sums are dropped.
  [[nodiscard]] std::int64_t line(int row) const {
    return first + std::min(row & (span - 1), inside - 1) + (row >= span ? count : 0);
  }
};

/// A thread's sums: runs of neighbouring columns, 16 rows and 16 columns apart.
template <typename SumType, int kRowCount, int kRunCount, int kRunLength>
struct Sums {
  using Sum = SumType;
  using Run = Vector<Sum, kRunLength>;
  static constexpr int kRows = kRowCount;
  static constexpr int kRuns = kRunCount;
  static constexpr int kLength = kRunLength;

  int first_row;
  int first_column;
  Run runs[kRows][kRuns] = {};

  [[nodiscard]] int row(int i) const { return first_row + kSide * i; }
  [[nodiscard]] int column(int j) const { return first_column + kSide * j; }

  template <typename Visit>
  void for_each(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < kRuns; ++j) visit(i, j, runs[i][j]);
    }
  }
};

}  // namespace gemmsmith::hip

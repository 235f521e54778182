#pragma once

#include <cstddef>

#include "backends/cpu/kernels.hpp"

namespace gemmsmith::cpu {

/// An odd number of cache lines, so that rows do not compete for the same cache sets.
constexpr std::int64_t odd_stride(std::int64_t words) {
  return (stages::ceil_div(words, kGroup) | 1) * kGroup;
}

inline constexpr std::size_t kMaxScratchBytes = 32'000'000;  ///< Of one thread.

/// Whether the decoders take the weights' scales as DecodedScales.
constexpr bool decodes_scales(const Problem& problem) {
  return problem.b.type == DType::u4 || (problem.weight_only() && problem.b_scales.kind == Scaling::block);
}

/// One thread's buffers.
struct Scratch {
  Words sums;
  Words up_sums;
  Words turned_sums;     ///< [columns, rows].
  Words a;               ///< [rows, depth]. This and `b` may be panels of squares.
  Words b;               ///< Each row is a group: a matrix [depth, kGroup].
  Words staging;         ///< What is about to be transposed, or the ragged end of some dot products.
  DecodedScale* scales;  ///< Those of one block of B.
};

/// Where the buffers lie in a thread's share of the workspace. Sizes follow from the tile alone.
class ScratchLayout {
 public:
  /// Throws Unsupported if the tiles are too large.
  ScratchLayout(const Problem& problem, const Config& config, const Grid& grid);

  [[nodiscard]] std::size_t bytes() const { return static_cast<std::size_t>(end_); }
  [[nodiscard]] Scratch at(std::byte* memory) const;

 private:
  struct Area {
    std::int64_t offset = 0;
    std::int64_t stride = 0;
  };

  void reserve_for_vectors(const Problem& problem, const Config& config, std::int64_t rows,
                           std::int64_t columns);
  void reserve_for_squares(const Problem& problem, const Config& config, std::int64_t rows,
                           std::int64_t columns);
  Area reserve(std::int64_t rows, std::int64_t stride);

  int word_bytes_;
  std::int64_t end_ = 0;
  Area sums_, up_sums_, turned_sums_, a_, b_, staging_, scales_;
};

}  // namespace gemmsmith::cpu

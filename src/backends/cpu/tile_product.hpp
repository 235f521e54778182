// One thread's work on one tile: the loops around the register tiles.
#pragma once

#include <cstddef>

#include "backends/cpu/input.hpp"

namespace gemmsmith::cpu {

/// One thread's buffers.
struct Scratch {
  Words sums;
  Words up_sums;
  Words a;        ///< [rows, depth].
  Words b;        ///< Strips of [depth, kStrip], one below the other.
  Words staging;  ///< What is about to be transposed.
  float* scales = nullptr;
};

/// Where the buffers lie in a thread's share of the workspace. Sizes follow from the tile alone.
class ScratchLayout {
 public:
  ScratchLayout(const Problem& problem, const Config& config, const Grid& grid);

  [[nodiscard]] std::size_t bytes() const { return static_cast<std::size_t>(end_); }
  [[nodiscard]] Scratch at(std::byte* memory) const;

 private:
  struct Area {
    std::int64_t offset = 0;
    std::int64_t stride = 0;
  };

  Area reserve(std::int64_t rows, std::int64_t stride);

  int word_bytes_;
  std::int64_t end_ = 0;
  Area sums_, up_sums_, a_, b_, staging_, scales_;
};

class TileProduct {
 public:
  TileProduct(const Problem& problem, const Config& config, const Input& a, const Input& b,
              const Scratch& scratch)
      : problem_(problem), config_(config), a_(a), b_(b), scratch_(scratch) {}

  /// Computes A[rows, :] * B[:, columns] in `buffer`, and returns the part of it that holds them.
  [[nodiscard]] Words sum(Range rows, Range columns, const Words& buffer) const;

 private:
  /// One panel of A, `rows` high, against some columns of B over the same stretch of K.
  struct Slice {
    std::int64_t rows = 0;
    Range columns;
    Range depth;
    Words sums;
  };

  void convert_a(Range rows, Range depth) const;
  [[nodiscard]] Block convert_strip(Range columns, Range depth, const Words& panel) const;
  void multiply_blocked(const Slice& slice) const;
  void stream_across(const Slice& slice) const;
  void stream_along(const Slice& slice) const;
  void stream_rows(const Multipliers& multipliers, std::int64_t rows, const Block& block, Pass pass,
                   std::int64_t next_block, std::int64_t next_bytes) const;
  [[nodiscard]] int tile_rows(const Multipliers& multipliers, std::int64_t rows_left) const;
  [[nodiscard]] std::int64_t words_in(std::int64_t depth) const;

  const Problem& problem_;
  const Config& config_;
  const Input& a_;
  const Input& b_;
  const Scratch& scratch_;
};

}  // namespace gemmsmith::cpu

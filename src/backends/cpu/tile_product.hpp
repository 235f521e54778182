// One thread's work on one tile: the loops around the register tiles.
#pragma once

#include "backends/cpu/input.hpp"
#include "backends/cpu/scratch.hpp"

namespace gemmsmith::cpu {

class TileProduct {
 public:
  TileProduct(const Problem& problem, const Config& config, const Input& a, const Input& b,
              const Scratch& scratch)
      : problem_(problem), config_(config), a_(a), b_(b), scratch_(scratch) {}

  /// Computes A[rows, :] * B[:, wanted] in `buffer`, and returns the part of it that holds them.
  [[nodiscard]] Words sum(Range rows, Range wanted, const Words& buffer) const;

 private:
  /// Rows of converted A and the sums that belong to them, at the corner of a block of B.
  struct Slice {
    std::int64_t rows = 0;
    Pass pass;

    [[nodiscard]] Slice from(std::int64_t word, std::int64_t column) const {
      return {rows,
              {pass.a.from(0, word), pass.sums.from(0, column), pass.first && word == 0, pass.prefetcher}};
    }
  };

  void sum_straight(Range rows, Range columns, const Words& sums) const;
  void sum_turned(Range rows, Range columns, const Words& sums) const;
  /// For the block of B that follows `lines` by `depth`.
  [[nodiscard]] Prefetcher prefetcher_after(Range lines, Range depth, Range columns, std::int64_t rows) const;
  void convert_a(Range rows, Range depth) const;
  [[nodiscard]] Block convert_b(Range columns, Range depth) const;
  [[nodiscard]] Block finish_panel(std::int64_t lines, std::int64_t words) const;
  /// Lines of B as rows of words: where they lie if they are words already, and else in A's panel.
  [[nodiscard]] Words as_words(const Block& lines) const;
  void multiply_block(const Slice& slice, Range columns, Range depth) const;
  void multiply_dots(const Slice& slice, Range columns, Range depth) const;
  void pass_rows(const Multipliers& multipliers, const Block& block, Slice slice) const;
  [[nodiscard]] std::int64_t words_in(std::int64_t depth) const;

  const Problem& problem_;
  const Config& config_;
  const Input& a_;
  const Input& b_;
  const Scratch& scratch_;
};

}  // namespace gemmsmith::cpu

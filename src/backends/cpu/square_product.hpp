// One thread's work on one tile of squares: the loops around a unit's register tile.
#pragma once

#include "backends/cpu/input.hpp"
#include "backends/cpu/scratch.hpp"
#include "backends/cpu/squares.hpp"

namespace gemmsmith::cpu::squares {

/// Both inputs are copied into panels of squares. The unit wants one of them along K and the other across it,
/// so the weights take the side on which they lie, and the tokens are transposed where they must be.
class TileProduct {
 public:
  /// With AMX, it holds the calling thread's tile registers.
  TileProduct(const Problem& problem, const Kernels& kernels, const Config& config, const Input& a,
              const Input& b, const Scratch& scratch);
  TileProduct(const TileProduct&) = delete;
  TileProduct& operator=(const TileProduct&) = delete;
  ~TileProduct() { unit_.release(); }

  /// Computes A[rows, :] * B[:, wanted] in `buffer`, and returns the part of it that holds them.
  [[nodiscard]] Words sum(Range rows, Range wanted, const Words& buffer) const;

 private:
  // These three return whether they met a subnormal number.
  [[nodiscard]] bool copy(const Input& input, Range lines, Range depth, const Words& panel,
                          Prefetcher& prefetcher) const;
  [[nodiscard]] bool copy_tokens(Range rows, Range depth) const;
  [[nodiscard]] bool add_panel(Range rows, Range columns, Range panel_depth, const Words& sums) const;
  /// For the block of B that follows `lines` by `depth`.
  [[nodiscard]] Prefetcher prefetcher_after(Range lines, Range depth, Range columns, Range panel_depth) const;
  [[nodiscard]] std::int64_t steps_in(std::int64_t depth) const;

  const Problem& problem_;
  const Kernels& kernels_;
  const Unit& unit_;
  const Config& config_;
  const Input& a_;
  const Input& b_;
  const Scratch& scratch_;
};

}  // namespace gemmsmith::cpu::squares

// The router kernels' instances. This one list drives the build, the search and the tests.
#pragma once

#include <algorithm>
#include <array>

#include "gemmsmith/dtype.hpp"

namespace gemmsmith::cuda::router {

inline constexpr int kLanes = 32;
inline constexpr int kMostWarps = 8;
inline constexpr int kLargestCluster = 8;
/// A panel is 128 bytes of a line of weights, and a warp prefetches one for each lane at once.
inline constexpr int kPanelK = 32;
inline constexpr int kPrefetchBytes = 128 * kLanes;

/// The outputs of one warp. Its lanes split K, and each holds a partial sum of every output.
struct Tile {
  int m = 1;
  int n = 1;
  int width = 4;  ///< A lane loads this many elements of a line at once. 1 takes any K and any alignment.
  int registers = 96;  ///< For the sums and the loads in flight.

  [[nodiscard]] constexpr int sums() const { return m * n; }
  /// The elements along K that a warp takes in one step.
  [[nodiscard]] constexpr int step_k() const { return kLanes * width; }
  [[nodiscard]] constexpr int words(DType type) const { return std::max(1, width * bits_of(type) / 32); }
  /// The steps that a warp has in flight.
  [[nodiscard]] constexpr int depth(DType tokens) const {
    return std::clamp((registers - sums()) / (m * words(tokens) + n * width), 1, 8);
  }
  /// The registers of a multiprocessor hold this many of the largest blocks.
  [[nodiscard]] constexpr int residents() const { return registers > 96 ? 1 : 2; }
};

inline constexpr auto kTiles = std::to_array<Tile>(
    {{1, 2, 4, 88}, {1, 4, 4, 96}, {2, 4, 4, 96}, {4, 4, 4, 96}, {8, 4, 4, 176}, {4, 4, 1, 56}});

}  // namespace gemmsmith::cuda::router

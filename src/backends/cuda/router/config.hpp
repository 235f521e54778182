// A router kernel and its knobs, as in `cuda.router_8x4.warpsm2_warpsk4_clusterk2`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "backends/cuda/router/tiles.hpp"
#include "gemmsmith/device.hpp"
#include "gemmsmith/features.hpp"
#include "gemmsmith/solution.hpp"
#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::cuda::router {

/// The order of their sums follows from the knobs, and so from M: they are not batch invariant.
inline constexpr Features kFeatures = Features(Feature::packed_weights, Feature::addend, Feature::residual,
                                               Feature::bias, Feature::output_scale)
                                          .with(DType::f32, DType::f16, DType::bf16, Scaling::none)
                                          .with(Activation::none, Activation::relu, Activation::gelu,
                                                Activation::swish, Activation::clamp, Activation::sigmoid);

/// All counts are powers of two.
struct Config {
  std::size_t instance = 0;
  int warps_m = 1;      ///< Warps that take other tokens, and share their weights through L1.
  int warps_k = 1;      ///< Warps that split K.
  int cluster_k = 1;    ///< Blocks that split K.
  bool serial = false;  ///< There is no dependent launch, as on every card but Hopper.

  [[nodiscard]] const Tile& tile() const { return kTiles.at(instance); }
  [[nodiscard]] int warps() const { return warps_m * warps_k; }
  [[nodiscard]] int residents() const { return tile().residents() * kMostWarps / warps(); }
  [[nodiscard]] std::int64_t block_m() const { return std::int64_t{tile().m} * warps_m; }
  /// The elements along K that a block takes.
  [[nodiscard]] std::int64_t block_k(const Problem& problem) const {
    return stages::round_up<std::int64_t>(stages::ceil_div<std::int64_t>(problem.k, cluster_k),
                                          tile().step_k());
  }
  [[nodiscard]] std::int64_t blocks_n(const Problem& problem) const {
    return stages::ceil_div<std::int64_t>(problem.n, tile().n);
  }
  [[nodiscard]] std::int64_t blocks(const Problem& problem) const {
    return stages::ceil_div(problem.m, block_m()) * blocks_n(problem) * cluster_k;
  }

  bool operator==(const Config&) const = default;
};

/// Null if some router kernel takes a problem that `kFeatures` covers, else the reason.
const char* why_not(const Problem& problem);
/// Whether four elements of every line can be loaded at once.
bool is_aligned(const Problem& problem);
/// Null if this one takes it, given that some do.
const char* why_not(const Problem& problem, const Config& config, const Device& device);

Solution to_solution(const Config& config);
/// Empty if the kernel is not one of these. Throws Unsupported for a knob that they lack.
std::optional<Config> to_config(const Solution& solution);

}  // namespace gemmsmith::cuda::router

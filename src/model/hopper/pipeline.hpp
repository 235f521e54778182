// The pipeline of stages that a block fills its shared memory with.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>

#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"
#include "model/hopper/config.hpp"

namespace gemmsmith::model::hopper {

/// The knobs of the same names.
struct Pipeline {
  int stages;
  int panels;
  int prefetch;
  int lead;
};

/// A kernel's pipelines: as deep as shared memory allows, and, where two blocks can share a multiprocessor,
/// as half of it does.
class Pipelines {
 public:
  /// In panels. The shorter ones are powers of two too.
  static constexpr int kLongestStep = 4;
  static constexpr std::size_t kStepLengths = std::bit_width(unsigned{kLongestStep});
  /// By the length of step, then whole and half. A pipeline of no stages does not fit.
  using Table = std::array<std::array<Pipeline, 2>, kStepLengths>;

  Pipelines(const Problem& problem, const Device& device, std::size_t instance);

  void for_each(const Division& division, const auto& visit) const {
    const Tuning& tuning = division.tuning;
    const bool crowded =
        tuning.residents > 1 || (tuning.cluster_k > 1 && division.tiling.tiles() > division.active_clusters);
    // A block should have four steps at least.
    const std::uint32_t longest = division.tiling.k_steps / (4 * tuning.cluster_k * tuning.split_k);
    const auto& pipelines = table_[std::min<std::size_t>(std::bit_width(longest / 2), kStepLengths - 1)];
    for (std::size_t half = crowded ? 1 : 0; half < pipelines.size(); ++half) {
      if (pipelines[half].stages > 0) visit(pipelines[half]);
    }
  }

 private:
  Table table_;
};

}  // namespace gemmsmith::model::hopper

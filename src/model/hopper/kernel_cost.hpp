// The costs that no knob changes. Times are in clocks, and a "unit" is a multiprocessor.
#pragma once

#include <cmath>
#include <cstddef>

#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"
#include "model/hopper/figures.hpp"
#include "model/hopper/tiles.hpp"

namespace gemmsmith::model::hopper {

constexpr double eighth_power(double x) { return x * x * (x * x) * (x * x * (x * x)); }

/// Work that overlaps takes as long as its longest part, and a little longer where parts are nearly equal.
template <typename... Times>
double overlapped(Times... times) {
  return std::sqrt(std::sqrt(std::sqrt((eighth_power(times) + ...))));
}

/// With any kernel.
struct ProblemCost {
  ProblemCost(const Problem& its_problem, const Device& its_device, const Figures& its_figures);

  const Problem& problem;
  const Device& device;
  const Figures& figures;
  double clocks_per_us;

  /// The card slows its clock before all of its matrix units can be busy. These are the whole card's times.
  double power_per_clock;  ///< Of a matrix unit.
  double power_per_byte;   ///< From L2.
  double cache_per_byte;
  double memory_per_byte;

  double weight_bytes;
  double token_bytes;
  double cache_room;
  double spilled_bytes;  ///< Of the tokens and the outputs, which L2 cannot hold.
  double output_element_bytes;
  bool aligned_output;

  // For blocks that start while the previous kernel runs.
  double early_pause;
  double early_head_start;
};

/// With one kernel of `kTiles`.
struct KernelCost : ProblemCost {
  KernelCost(const ProblemCost& common, std::size_t its_instance);

  std::size_t instance;
  const Tile& tile;
  bool fits_twice;       ///< Two blocks can share a unit's registers.
  int deepest_pipeline;  ///< Panels that would fill the shared memory.
  int half_pipeline;     ///< The most panels that leave room for a second block.

  // For each panel.
  double token_fetch;  ///< Bytes.
  double weight_fetch;
  double matrix;
  double beside_matrix;  ///< The ordinary instructions that promote FP8 sums or dequantise MXFP4 weights.
  double shared_memory;
  double unit;            ///< Those three together.
  double consumer_chain;  ///< What one warpgroup must do one thing after another.
  double matrix_power;

  // The end of a tile.
  double output_start;
  double output_stores;
  double hidden_stores;  ///< Of those, behind the next tile's main loop.
};

}  // namespace gemmsmith::model::hopper

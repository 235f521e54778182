// How long a Hopper kernel takes, when launches follow one another.
#pragma once

#include <algorithm>
#include <cstdint>

#include "gemmsmith/plan.hpp"
#include "model/hopper/config.hpp"
#include "model/hopper/kernel_cost.hpp"

namespace gemmsmith::model::hopper {

/// Clusters that run at once, at one block a multiprocessor. They cannot span a group of 16 or 18 of those,
/// and cards differ in which ones they lack, so this assumes a poor card.
inline std::uint32_t count_active_clusters(const Device& device, int cluster_blocks) {
  if (cluster_blocks <= 2) return std::max(1, device.compute_units / cluster_blocks);
  const int grouped = device.compute_units * 10 / 11;
  return std::max(1, grouped / 16 * (16 / cluster_blocks) + grouped % 16 / cluster_blocks);
}

struct Prediction {
  double us = 0;
  TimeParts parts;
};

Prediction predict(const Problem& problem, const Config& config, const Device& device,
                   const Figures& figures);

/// `predict(...).us` for `division` with the pipeline of `tuning`.
double predict_us(const KernelCost& kernel, const Division& division, const Tuning& tuning);

}  // namespace gemmsmith::model::hopper

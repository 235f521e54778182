// How long a Hopper kernel takes, when launches follow one another.
#pragma once

#include <cstdint>

#include "gemmsmith/plan.hpp"
#include "model/hopper/config.hpp"
#include "model/hopper/figures.hpp"

namespace gemmsmith::model::hopper {

/// Clusters that run at once, at one block a multiprocessor. They cannot span a group of 16 or 18 of those,
/// and cards differ in which ones they lack, so this assumes a poor card.
std::uint32_t seats(const Device& device, int cluster_blocks);

struct Prediction {
  double us = 0;
  TimeParts parts;
};

Prediction predict(const Problem& problem, const Config& config, const Device& device,
                   const Figures& figures = kFigures);

}  // namespace gemmsmith::model::hopper

// How long a Hopper kernel takes.
#pragma once

#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"
#include "model/hopper/config.hpp"

namespace gemmsmith::model::hopper {

/// Clusters that run at once, at one block a multiprocessor. They cannot span a group of 16 or 18 of those,
/// and cards differ in which ones they lack, so this assumes a poor card.
std::uint32_t seats(const Device& device, int cluster_blocks);

double predict_us(const Problem& problem, const Config& config, const Device& device);

}  // namespace gemmsmith::model::hopper

// The fastest configuration, found without predicting most of the others.
#pragma once

#include <optional>

#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"
#include "model/hopper/config.hpp"
#include "model/hopper/figures.hpp"

namespace gemmsmith::model::hopper {

/// The first of `search_space` with the least predicted time, if that is at most `limit_us`.
std::optional<Config> fastest(const Problem& problem, const Device& device, const Figures& figures,
                              double limit_us);

}  // namespace gemmsmith::model::hopper

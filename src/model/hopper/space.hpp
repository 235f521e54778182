// The configurations that are worth trying on a problem.
#pragma once

#include <vector>

#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"
#include "model/hopper/config.hpp"

namespace gemmsmith::model::hopper {

/// Each of them can run the problem as it lies in memory.
std::vector<Config> search_space(const Problem& problem, const Device& device);

}  // namespace gemmsmith::model::hopper

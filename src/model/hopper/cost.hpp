// How long a Hopper kernel takes.
#pragma once

#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"
#include "model/hopper/config.hpp"

namespace gemmsmith::model::hopper {

double predict_us(const Problem& problem, const Config& config, const Device& device);

}  // namespace gemmsmith::model::hopper

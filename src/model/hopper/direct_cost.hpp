// How long a direct kernel takes, when launches follow one another.
#pragma once

#include "model/hopper/cost.hpp"
#include "model/hopper/direct.hpp"

namespace gemmsmith::model::hopper {

Prediction predict(const ProblemCost& common, const DirectTile& tile);

}  // namespace gemmsmith::model::hopper

// How a feature runs on every device before any kernel has learnt it: as a pass of its own into the
// workspace, and then the product that is left. Solutions name that product's kernel.
#pragma once

#include <memory>
#include <vector>

#include "backends/platform.hpp"

namespace gemmsmith {

/// Runs the problem's prologue, and then `product`, which takes `after_prologue(problem)`.
std::unique_ptr<const Launcher> with_prologue(Platform& platform, const Problem& problem,
                                              std::unique_ptr<const Launcher> product);

/// It is 0 if there is none.
double predict_prologue_us(const Problem& problem, const Device& device);

/// Adds the prologue's time to the predictions for the product.
void add_prologue_time(const Problem& problem, const Device& device, std::vector<Candidate>& candidates);

}  // namespace gemmsmith

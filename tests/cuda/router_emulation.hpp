#pragma once

#include <functional>

#include "backends/cuda/router/config.hpp"
#include "gemmsmith/operands.hpp"

namespace gemmsmith::cuda::router {

/// Runs a router kernel on the host. Blocks run one at a time, so a kernel with clusters runs twice: to send
/// its sums, and to receive them. `reset_output` is called before each run.
void emulate(const Problem& problem, const Config& config, const Operands& operands, const Scalars& scalars,
             const std::function<void()>& reset_output);

}  // namespace gemmsmith::cuda::router

// The pre-passes and the `mma.sync` families' kernels, run from their own source on host memory.
#pragma once

#include <functional>
#include <memory>

#include "backends/cuda/generic/setup.hpp"
#include "backends/cuda/pipelined/setup.hpp"
#include "backends/cuda/prepass/staging.hpp"
#include "measure/fixture.hpp"

namespace gemmsmith::cuda {

/// So small that small problems have several waves.
Device small_gpu();

void emulate(const Conversion& conversion);
void emulate(const experts::ListRowTiles& pass);
/// Returns the staged operands.
Operands emulate(const Staging& staging, const Operands& operands, Workspace workspace);

using Binder = std::function<std::unique_ptr<const Launcher>(const experts::Product&)>;

/// These run the pre-passes too.
Binder emulated(const generic::Config& config, const Device& device);
Binder emulated(const pipelined::Config& config, const Device& device);

/// Fails the test if the workspace is misused.
void emulate(const Problem& problem, const Binder& bind, const Operands& operands, const Scalars& scalars);
/// The fixture holds the problem with plain weights, and gets the result.
void emulate(const Problem& problem, const Binder& bind, measure::Fixture& fixture);

}  // namespace gemmsmith::cuda

// Launches the passes around the generic kernels' grouped products, on the current device.
#pragma once

#include "backends/cuda/common/runtime.hpp"
#include "backends/experts/layer.hpp"
#include "backends/experts/row_tiles.hpp"

namespace gemmsmith::cuda::generic {

void launch_pass(const experts::ListRowTiles& pass, cudaStream_t stream);
void launch_pass(const experts::Pass& pass, cudaStream_t stream);

}  // namespace gemmsmith::cuda::generic

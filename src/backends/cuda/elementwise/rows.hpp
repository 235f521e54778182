// The quick norm and quantiser: a block holds a row in registers, so memory is read once and written once.
#pragma once

#include "backends/cuda/common/runtime.hpp"
#include "backends/normalizer.hpp"
#include "backends/quantizer.hpp"

namespace gemmsmith::cuda {

/// One of the two may be null. Rows must be aligned to 16 bytes and a multiple of 8 long, and fit the
/// registers.
bool takes_rows(const Normalizer* normalizer, const Quantizer* quantizer);

/// With both, the normaliser's output is not written.
void launch_rows(const Normalizer* normalizer, const Quantizer* quantizer, cudaStream_t stream);

}  // namespace gemmsmith::cuda

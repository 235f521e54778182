#pragma once

#include "backends/quantizer.hpp"
#include "gemmsmith/quantize.hpp"

namespace gemmsmith {

/// Writes one input of `problem` from `values`, which lie as `layout` says. It checks nothing.
Quantizer make_quantizer(const Problem& problem, Input input, const void* values, const Matrix& layout,
                         const Quantized& out);

/// Returns the quantiser with other addresses.
Quantizer with_addresses(Quantizer quantizer, const void* values, const Quantized& out);

}  // namespace gemmsmith

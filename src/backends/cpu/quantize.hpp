#pragma once

#include "backends/quantizer.hpp"

namespace gemmsmith::cpu {

void quantize(const Quantizer& quantizer, int threads);

}  // namespace gemmsmith::cpu

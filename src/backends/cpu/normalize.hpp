#pragma once

#include "backends/normalizer.hpp"

namespace gemmsmith::cpu {

void normalize(const Normalizer& normalizer, int threads);

}  // namespace gemmsmith::cpu

#pragma once

#include "backends/backend.hpp"

namespace gemmsmith::cpu {

const Backend& backend();

}  // namespace gemmsmith::cpu

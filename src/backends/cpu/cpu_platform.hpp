#pragma once

#include <memory>

#include "backends/platform.hpp"

namespace gemmsmith::cpu {

std::unique_ptr<Platform> open_platform(int threads);

}  // namespace gemmsmith::cpu

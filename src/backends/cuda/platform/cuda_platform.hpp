#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backends/platform.hpp"

namespace gemmsmith::cuda {

/// One platform for each usable GPU. If there is none, `why_none` says why.
std::vector<std::unique_ptr<Platform>> open_platforms(std::string& why_none);

}  // namespace gemmsmith::cuda

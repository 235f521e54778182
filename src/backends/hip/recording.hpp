#pragma once

#include <functional>
#include <memory>

#include "backends/platform.hpp"

namespace gemmsmith::hip {

/// Captures the launches as a graph, which is timed between two events.
std::unique_ptr<Recording> record_graph(int device, const std::function<void(Stream)>& launches);

}  // namespace gemmsmith::hip

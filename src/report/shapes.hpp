// What `gemmsmith shapes` prints. A workload may be too long to hold as JSON, so these print as they go.
#pragma once

#include "workload/reading.hpp"

namespace gemmsmith::report {

void print_shapes_text(const workload::Reading& reading);
void print_shapes_json(const workload::Reading& reading);

}  // namespace gemmsmith::report

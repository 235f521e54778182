#pragma once

#include <string>
#include <vector>

namespace gemmsmith::io {

/// Runs a program in our environment and waits for it. It gets the signals that are sent to us, and dies with
/// us. Returns its exit status, or 128 plus the signal that ended it. Throws InputError if it cannot start.
int run_child(std::vector<std::string> command);

}  // namespace gemmsmith::io

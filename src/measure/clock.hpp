#pragma once

#include <chrono>

namespace gemmsmith::measure {

/// Reads a steady clock, in seconds.
inline double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace gemmsmith::measure

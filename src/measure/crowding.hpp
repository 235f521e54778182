// Whether other programs take the cores that a measurement needs. A steady load slows every round alike, so
// the times alone do not show it.
#pragma once

#include <chrono>
#include <map>
#include <string>

namespace gemmsmith::measure {

class CrowdingWatch {
 public:
  CrowdingWatch();

  /// Whether some thread of this process has waited for a core for much of the time since the watch was made.
  [[nodiscard]] bool is_crowded() const;

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::map<std::string, std::chrono::nanoseconds> waits_;  ///< Each thread had waited this long at the start.
};

}  // namespace gemmsmith::measure

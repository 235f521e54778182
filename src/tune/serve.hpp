// The side of a worker process that measures.
#pragma once

#include <memory>
#include <string>

#include "tune/arena.hpp"

namespace gemmsmith::tune {

/// A device that opens arenas.
class Station {
 public:
  virtual ~Station() = default;
  virtual std::unique_ptr<Arena> open(const Problem& problem) = 0;
  /// Throws Error if a kernel has left the device unusable for this process.
  virtual void check_health() {}
  /// Signs that another program is using the device; empty if there are none.
  virtual std::string why_busy() { return ""; }
};

std::unique_ptr<Station> open_station(const Device& device, const ArenaOptions& options = {});

/// The descriptor on which a worker process finds its socket.
inline constexpr int kWorkerSocket = 3;

/// Answers a `Worker`'s requests until it hangs up, or until the device is unusable.
void serve(Station& station);

}  // namespace gemmsmith::tune

// The side of a worker process that measures.
#pragma once

#include <memory>
#include <string>

#include "measure/arena.hpp"

namespace gemmsmith::tune {

/// This is what a worker process does with its device. Tests put a scripted one in its place.
class Worker {
 public:
  virtual ~Worker() = default;
  virtual std::unique_ptr<measure::Arena> open(const Problem& problem) = 0;
  /// Throws Error if a kernel has left the device unusable for this process.
  virtual void check_health() {}
  /// Returns the signs that another program is using the device, or an empty text.
  virtual std::string why_busy() { return ""; }
};

std::unique_ptr<Worker> open_worker(const Device& device, const measure::ArenaOptions& options = {});

/// The descriptor on which a worker process finds its socket.
inline constexpr int kWorkerSocket = 3;

/// Answers a `WorkerProcess`'s requests until it hangs up, or until the device is unusable.
void serve(Worker& worker);

}  // namespace gemmsmith::tune

// Measuring in another process, so that a candidate that crashes or hangs costs only itself.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/channel.hpp"
#include "io/program.hpp"
#include "measure/arena.hpp"

namespace gemmsmith::tune {

struct WorkerOptions {
  /// Runs in the forked process, and must `serve` or start a program that does.
  std::function<void()> body;
  /// A step counts as hung when it takes this long, plus an allowance for the problem's size.
  double timeout_seconds = 20;
  std::function<bool()> should_stop = [] { return false; };
};

/// Returns a body that starts this same program again, as `gemmsmith worker`.
std::function<void()> worker_program(const Device& device, const measure::ArenaOptions& options);

/// A process that is started on first need and again after each crash. It dies with the thread that uses it.
class WorkerProcess {
 public:
  explicit WorkerProcess(WorkerOptions options) : options_(std::move(options)) {}
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess() { end_process(); }

  /// In the arena, a candidate that crashes or hangs gets an error like any other that fails. One arena is
  /// open at a time.
  std::unique_ptr<measure::Arena> open(const Problem& problem);
  /// See `Worker::why_busy`. Throws Error if no worker can be started.
  std::string why_busy();

 private:
  class RemoteArena;

  void start_process();
  /// Returns how it ended.
  std::string end_process();
  io::Message ask(const io::Message& request, double extra_seconds);

  WorkerOptions options_;
  pid_t process_ = 0;
  std::optional<io::Channel> channel_;
};

}  // namespace gemmsmith::tune

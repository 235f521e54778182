// Measuring in another process, so that a candidate that crashes or hangs costs only itself.
#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tune/arena.hpp"
#include "tune/channel.hpp"

namespace gemmsmith::tune {

/// Thrown from any call that waits for the worker, once `WorkerOptions::should_stop` says so.
struct Stopped {};

struct WorkerOptions {
  /// Runs in the forked process, and must `serve` or start a program that does.
  std::function<void()> body;
  /// A step counts as hung when it takes this long, plus an allowance for the problem's size.
  double timeout_seconds = 20;
  std::function<bool()> should_stop = [] { return false; };
};

/// A body that starts this same program again, with these arguments.
std::function<void()> run_this_program(std::vector<std::string> arguments);

/// A process that is started on first need and again after each crash. It dies with the thread that uses it.
class Worker {
 public:
  explicit Worker(WorkerOptions options) : options_(std::move(options)) {}
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { end_process(); }

  /// In the arena, a candidate that crashes or hangs gets an error like any other that fails. One arena is
  /// open at a time.
  std::unique_ptr<Arena> open(const Problem& problem);
  /// See `Station::why_busy`. Throws Error if no worker can be started.
  std::string why_busy();

 private:
  class RemoteArena;

  void start_process();
  /// Returns how it ended.
  std::string end_process();
  Message ask(const Message& request, double extra_seconds);

  WorkerOptions options_;
  pid_t process_ = 0;
  std::optional<Channel> channel_;
};

}  // namespace gemmsmith::tune

// A tuning run: one worker process for each device, a journal, and the files that users take away.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tune/agenda.hpp"
#include "tune/folder.hpp"
#include "tune/search.hpp"
#include "tune/worker_process.hpp"

namespace gemmsmith::tune {

struct TuneOptions {
  std::vector<Device> devices;  ///< There must be at least one, and all must have one name.
  measure::ArenaOptions arena = {};
  /// If set, it takes the place of `worker_program`, so that tests can script devices.
  std::function<std::function<void()>(const Device&)> worker_body = nullptr;
  /// If set, it tunes each problem in place of a worker, and throws Stopped once its last argument says so.
  std::function<measure::Result(const Device&, const Assignment&, const std::function<bool()>&)>
      tune_outside = nullptr;
  Shard shard = {};
  std::optional<double> budget = std::nullopt;  ///< It is given in seconds from `start`.
  double start = measure::seconds_now();
  SearchOptions search = {};  ///< The agenda sets its time.
  double timeout_seconds = WorkerOptions{}.timeout_seconds;
  std::function<bool()> is_interrupted = [] { return false; };
  /// Gets progress and warnings, a line at a time and from one thread at a time.
  std::function<void(const std::string&)> say = [](const std::string&) {};
};

/// Measures the shard's jobs that the folder has no result for, and publishes what the folder then holds,
/// also when it is interrupted. The folder has been prepared.
report::Analysis tune(const JobList& list, const Folder& folder, const TuneOptions& options);

}  // namespace gemmsmith::tune

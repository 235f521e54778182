// Which calls each CUDA graph holds, so that a replay counts as those calls.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "intercept/route.hpp"

namespace gemmsmith::intercept {

/// What one launch of an executable graph adds to the log and the tally.
struct Replay {
  std::string lines;
  std::map<Count, std::int64_t> outcomes;
};

/// Thread-safe.
class Graphs {
 public:
  void record(const Capture& capture, const std::shared_ptr<const Route>& route);
  void instantiate(void* executable, void* graph);
  void forget(void* graph_or_executable);
  /// Null for a graph that holds no call.
  [[nodiscard]] std::shared_ptr<const Replay> replay_of(void* executable) const;

 private:
  struct Contents {
    std::uint64_t capture = 0;
    std::map<std::shared_ptr<const Route>, std::int64_t> calls;
  };

  mutable std::mutex mutex_;
  std::unordered_map<void*, Contents> graphs_;
  std::unordered_map<void*, std::shared_ptr<const Replay>> executables_;
};

}  // namespace gemmsmith::intercept

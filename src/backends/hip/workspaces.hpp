#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <thread>
#include <tuple>
#include <vector>

#include "backends/hip/runtime.hpp"

namespace gemmsmith::hip {

/// The one-call API's workspaces on one device: one for each stream, thread and captured graph. None is
/// freed, since a graph or a queued kernel may still use it.
class Workspaces {
 public:
  /// The device must be current.
  void* get(Stream stream, std::size_t bytes);

 private:
  struct Block {
    void* data = nullptr;
    std::size_t bytes = 0;
  };
  /// The capture (0 for none), the stream and the thread.
  using User = std::tuple<std::uint64_t, Stream, std::thread::id>;

  std::mutex mutex_;
  std::map<User, Block> latest_;
  std::vector<Owned> all_;
};

}  // namespace gemmsmith::hip

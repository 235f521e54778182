#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <tuple>

#include "backends/cuda/runtime.hpp"

namespace gemmsmith::cuda {

/// The one-call API's workspaces on one device. Threads get their own even on a shared stream, where the
/// kernels of two products could interleave.
class Workspaces : public std::enable_shared_from_this<Workspaces> {
 public:
  /// The device must be current.
  void* get(cudaStream_t stream, std::size_t bytes);

 private:
  struct Block {
    void* data = nullptr;
    std::size_t bytes = 0;
  };
  /// The capture (0 for none), the stream and the thread.
  using User = std::tuple<std::uint64_t, std::uintptr_t, std::thread::id>;
  struct Loan;

  Block lend_to(cudaGraph_t graph, const User& user, std::size_t bytes);
  Block take_spare(std::size_t bytes);
  static void take_back(void* loan);

  // Never held across a CUDA call, because the driver calls `take_back` from its own thread.
  std::mutex mutex_;
  std::map<User, Block> blocks_;
  std::multimap<std::size_t, void*> spare_;  ///< From graphs that are gone.
};

}  // namespace gemmsmith::cuda

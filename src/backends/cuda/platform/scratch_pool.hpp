#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <tuple>

#include "backends/cuda/common/runtime.hpp"

namespace gemmsmith::cuda {

/// Lends memory on one device to callers that bring no workspace. All streams share one pool of the driver's.
/// Graphs may be replayed at the same time, so each gets a block of its own, up to a budget. Beyond that,
/// graphs allocate as they run, and the driver shares the memory among those that do not overlap.
class ScratchPool {
 public:
  explicit ScratchPool(int device) : device_(device) {}

  /// The device must be current.
  std::shared_ptr<std::byte> borrow(cudaStream_t stream, std::size_t bytes);

 private:
  struct Block {
    void* data = nullptr;
    std::size_t bytes = 0;
  };
  /// The capture, the stream and the thread. The kernels of two threads' products could interleave.
  using User = std::tuple<unsigned long long, cudaStream_t, std::thread::id>;

  /// Null if the budget is spent.
  void* lend_to_graph(const CaptureState& capture, cudaStream_t stream, std::size_t bytes);
  cudaMemPool_t pool_for(std::size_t bytes);
  void free_spares(cudaStream_t stream);

  int device_;
  std::mutex pool_mutex_;
  cudaMemPool_t pool_ = nullptr;
  std::uint64_t kept_bytes_ = 0;

  // Never held across a CUDA call, because the driver returns a graph's blocks from its own thread.
  std::mutex mutex_;
  std::map<User, Block> lent_;
  std::multimap<std::size_t, void*> spares_;  ///< From graphs that are gone.
  std::size_t graph_bytes_ = 0;               ///< Lent and spare.
};

}  // namespace gemmsmith::cuda

#pragma once

#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "backends/cuda/common/runtime.hpp"

namespace gemmsmith::cuda {

/// The counters of split products on one device. Kernels leave them zero, so a stream or a graph that has a
/// set of its own zeroes it only once. They are not taken from a framework's allocator, whose pools may be
/// discarded, or checked for tensors that outlive a capture.
class CounterSets {
 public:
  /// Null if all sets are taken, or memory is short. The device must be current.
  void* find(cudaStream_t stream);

 private:
  /// A capture and the stream's handle; or 0 and its identifier, which is never used again.
  using User = std::pair<unsigned long long, unsigned long long>;

  void* known(const User& user);
  void* take_spare();

  std::mutex assigning_;  ///< Held until a set's zeroing is in its stream, which other threads may share.
  int sets_ = 0;
  int streams_ = 0;

  // Never held across a CUDA call, because the driver returns a graph's sets from its own thread.
  std::mutex mutex_;
  std::map<User, void*> assigned_;
  std::vector<void*> spares_;
};

}  // namespace gemmsmith::cuda

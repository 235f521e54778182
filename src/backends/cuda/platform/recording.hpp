#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include "backends/cuda/common/runtime.hpp"
#include "backends/platform.hpp"

namespace gemmsmith::cuda {

/// Records graphs on one device and times them, one at a time. It must outlive its recordings.
class GraphTimer {
 public:
  /// The device must be current.
  explicit GraphTimer(int device);

  std::unique_ptr<Recording> record(const std::function<void(Stream)>& launches);
  /// Runs the graph after the null stream's work, and returns the device's time in microseconds.
  double time(cudaGraphExec_t graph);

 private:
  using Event = Owned<cudaEvent_t, cudaEventDestroy>;

  int device_;
  std::mutex mutex_;
  OwnedStream stream_;
  Event start_;
  Event stop_;
  Owned<std::uint32_t*, cudaFreeHost> gate_open_;
};

}  // namespace gemmsmith::cuda

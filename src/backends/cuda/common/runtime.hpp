// What all host code needs from the CUDA runtime.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <type_traits>

#include "gemmsmith/operands.hpp"

namespace gemmsmith::cuda {

/// Throws Error, naming `what` and the status, unless the status is success.
void check(cudaError_t status, const char* what);

inline cudaStream_t native(Stream stream) { return static_cast<cudaStream_t>(stream); }

/// Makes a device current for a scope. Costs one `cudaGetDevice` when it already is.
class DeviceGuard {
 public:
  explicit DeviceGuard(int index);
  /// For a scope that puts work on a stream.
  DeviceGuard(int index, Stream stream);
  ~DeviceGuard();
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  int index_;
  int previous_ = 0;
};

/// For a scope, lets this thread allocate while it or another thread captures a graph.
class RelaxedCapture {
 public:
  RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  ~RelaxedCapture() { cudaThreadExchangeStreamCaptureMode(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

struct CaptureState {
  cudaGraph_t graph = nullptr;  ///< Null unless the stream is being captured.
  unsigned long long id = 0;
};

CaptureState capture_state(cudaStream_t stream);

/// Once the graph, its copies and its executables are destroyed and have finished, a thread of the driver's
/// calls `then`, which may not call CUDA.
void when_graph_is_gone(cudaGraph_t graph, std::function<void()> then);

template <auto kDestroy>
struct Destroyer {
  void operator()(auto* handle) const { kDestroy(handle); }
};

/// Owns a handle that `kDestroy` releases.
template <typename Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<kDestroy>>;

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;

/// A stream of the current device. By default it does not wait for the null stream.
OwnedStream make_stream(unsigned flags = cudaStreamNonBlocking);

}  // namespace gemmsmith::cuda

#include "backends/cuda/platform/recording.hpp"

#include <atomic>
#include <utility>

#include "backends/cuda/elementwise/small_kernels.hpp"

namespace gemmsmith::cuda {
namespace {

using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
using Executable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

class GraphRecording final : public Recording {
 public:
  GraphRecording(GraphTimer& timer, Executable graph) : timer_(&timer), graph_(std::move(graph)) {}
  double replay() override { return timer_->time(graph_.get()); }

 private:
  GraphTimer* timer_;
  Executable graph_;
};

cudaEvent_t make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreate(&event), "creating an event");
  return event;
}

std::uint32_t* make_shared_flag() {
  void* flag = nullptr;
  check(cudaHostAlloc(&flag, sizeof(std::uint32_t), cudaHostAllocMapped), "allocating pinned memory");
  return static_cast<std::uint32_t*>(flag);
}

/// Dependent launches become programmatic edges, so they overlap in the graph as they do in a stream.
Graph capture(const std::function<void(Stream)>& launches) {
  const OwnedStream stream = make_stream();
  check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeRelaxed), "starting a graph capture");
  cudaGraph_t graph = nullptr;
  try {
    launches(stream.get());
  } catch (...) {
    if (cudaStreamEndCapture(stream.get(), &graph) == cudaSuccess) cudaGraphDestroy(graph);
    cudaGetLastError();
    throw;
  }
  check(cudaStreamEndCapture(stream.get(), &graph), "capturing a graph");
  return Graph(graph);
}

}  // namespace

GraphTimer::GraphTimer(int device)
    : device_(device),
      stream_(make_stream(cudaStreamDefault)),
      start_(make_event()),
      stop_(make_event()),
      gate_open_(make_shared_flag()) {}

std::unique_ptr<Recording> GraphTimer::record(const std::function<void(Stream)>& launches) {
  const DeviceGuard guard(device_);
  cudaGraphExec_t handle = nullptr;
  check(cudaGraphInstantiateWithFlags(&handle, capture(launches).get(), 0), "instantiating a graph");
  Executable graph(handle);
  const std::scoped_lock lock(mutex_);
  check(cudaGraphUpload(handle, stream_.get()), "uploading a graph");
  return std::make_unique<GraphRecording>(*this, std::move(graph));
}

double GraphTimer::time(cudaGraphExec_t graph) {
  const DeviceGuard guard(device_);
  const std::scoped_lock lock(mutex_);
  // The stream is held until both events and the graph are queued, so the host's time is not in the figure.
  const std::atomic_ref<std::uint32_t> open(*gate_open_);
  open = 0;
  launch_gate(gate_open_.get(), stream_.get());
  check(cudaEventRecord(start_.get(), stream_.get()), "recording an event");
  check(cudaGraphLaunch(graph, stream_.get()), "launching a graph");
  check(cudaEventRecord(stop_.get(), stream_.get()), "recording an event");
  open = 1;
  check(cudaEventSynchronize(stop_.get()), "running a graph");
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "reading the GPU's clock");
  return 1000.0 * milliseconds;
}

}  // namespace gemmsmith::cuda

#include "backends/hip/recording.hpp"

#include "backends/hip/runtime.hpp"

namespace gemmsmith::hip {
namespace {

Owned make_event() {
  Handle event = nullptr;
  check(runtime().EventCreate(&event), "creating an event");
  return {event, runtime().EventDestroy};
}

Owned capture(const std::function<void(Stream)>& launches) {
  const Owned stream = make_stream();
  check(runtime().StreamBeginCapture(stream.get(), kCaptureModeRelaxed), "starting a graph capture");
  Handle graph = nullptr;
  try {
    launches(stream.get());
  } catch (...) {
    if (runtime().StreamEndCapture(stream.get(), &graph) == kSuccess) runtime().GraphDestroy(graph);
    runtime().GetLastError();
    throw;
  }
  check(runtime().StreamEndCapture(stream.get(), &graph), "capturing a graph");
  return {graph, runtime().GraphDestroy};
}

Owned instantiate(const Owned& graph) {
  Handle executable = nullptr;
  check(runtime().GraphInstantiateWithFlags(&executable, graph.get(), 0), "instantiating a graph");
  return {executable, runtime().GraphExecDestroy};
}

class GraphRecording final : public Recording {
 public:
  GraphRecording(int device, const std::function<void(Stream)>& launches)
      : device_(device), graph_(capture(launches)), executable_(instantiate(graph_)) {}

  double replay() override {
    const DeviceGuard guard(device_);
    check(runtime().EventRecord(start_.get(), stream_.get()), "recording an event");
    check(runtime().GraphLaunch(executable_.get(), stream_.get()), "launching a graph");
    check(runtime().EventRecord(stop_.get(), stream_.get()), "recording an event");
    check(runtime().EventSynchronize(stop_.get()), "running a graph");
    float milliseconds = 0;
    check(runtime().EventElapsedTime(&milliseconds, start_.get(), stop_.get()), "reading the GPU's clock");
    return 1000.0 * milliseconds;
  }

 private:
  int device_;
  Owned stream_ = make_stream(kStreamDefault);
  Owned start_ = make_event();
  Owned stop_ = make_event();
  Owned graph_;
  Owned executable_;
};

}  // namespace

std::unique_ptr<Recording> record_graph(int device, const std::function<void(Stream)>& launches) {
  const DeviceGuard guard(device);
  return std::make_unique<GraphRecording>(device, launches);
}

}  // namespace gemmsmith::hip

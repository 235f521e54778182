#include "backends/cuda/common/runtime.hpp"

#include <string>
#include <tuple>
#include <utility>

#include "gemmsmith/error.hpp"
#include "gemmsmith/stages/cuda/dependent_launch.cuh"

namespace gemmsmith::cuda {

void check(cudaError_t status, const char* what) {
  if (status == cudaSuccess) return;
  // Otherwise the next launch would report this failure again.
  cudaGetLastError();
  throw Error(std::string(what) + ": " + cudaGetErrorString(status) + " (" + cudaGetErrorName(status) + ")");
}

DeviceGuard::DeviceGuard(int index) : index_(index) {
  // A new thread reports device 0 but has no context yet, which the driver's own functions need.
  static thread_local bool has_context = false;
  check(cudaGetDevice(&previous_), "asking for the current GPU");
  if (previous_ != index_ || !has_context) check(cudaSetDevice(index_), "selecting the GPU");
  has_context = true;
}

DeviceGuard::DeviceGuard(int index, Stream stream) : DeviceGuard(index) {
  stages::await_at_thread_exit(native(stream));
}

DeviceGuard::~DeviceGuard() {
  if (previous_ != index_) cudaSetDevice(previous_);
}

CaptureState capture_state(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  CaptureState state;
  check(cudaStreamGetCaptureInfo(stream, &status, &state.id, &state.graph),
        "asking whether the stream captures");
  if (status == cudaStreamCaptureStatusInvalidated) check(cudaErrorStreamCaptureInvalidated, "launching");
  return status == cudaStreamCaptureStatusActive ? state : CaptureState{};
}

void when_graph_is_gone(cudaGraph_t graph, std::function<void()> then) {
  using Action = std::function<void()>;
  auto action = std::make_unique<Action>(std::move(then));
  const auto run = [](void* owned) { (*std::unique_ptr<Action>(static_cast<Action*>(owned)))(); };
  cudaUserObject_t object = nullptr;
  check(cudaUserObjectCreate(&object, action.get(), run, 1, cudaUserObjectNoDestructorSync),
        "tying memory to a graph");
  std::ignore = action.release();
  check(cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove), "tying memory to a graph");
}

OwnedStream make_stream(unsigned flags) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, flags), "creating a stream");
  return OwnedStream(stream);
}

}  // namespace gemmsmith::cuda

#include "backends/cuda/runtime.hpp"

#include <string>

#include "gemmsmith/error.hpp"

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

DeviceGuard::~DeviceGuard() {
  if (previous_ != index_) cudaSetDevice(previous_);
}

OwnedStream make_stream(unsigned flags) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, flags), "creating a stream");
  return OwnedStream(stream);
}

}  // namespace gemmsmith::cuda

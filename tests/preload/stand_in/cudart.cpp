// A product on the CPU runs when it is recorded, so these graphs have nothing to replay.
#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdlib>
#include <utility>

#include "stand_in.hpp"

struct CUgraphExec_st {};

namespace {

template <typename Value>
cudaError_t answer(Value* place, Value value) {
  *place = value;
  return cudaSuccess;
}

cudaError_t destroy(auto* object) {
  delete object;
  return cudaSuccess;
}

}  // namespace

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return answer(devPtr, std::aligned_alloc(256, (size + 255) / 256 * 256));
}

cudaError_t cudaFree(void* devPtr) {
  std::free(devPtr);
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind) {
  std::memcpy(dst, src, count);
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind, cudaStream_t) {
  return cudaMemcpy(dst, src, count, kind);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned) {
  return answer(pStream, new CUstream_st);
}
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaStreamDestroy(cudaStream_t stream) { return destroy(stream); }

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
  static std::atomic<unsigned long long> captures = 0;
  return answer(&stream->recording, new CUgraph_st{++captures});
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  return answer(pGraph, std::exchange(stream->recording, nullptr));
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec, cudaGraph_t, unsigned long long) {
  return answer(pGraphExec, new CUgraphExec_st);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t, cudaStream_t) { return cudaSuccess; }
cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy(graph); }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) { return destroy(graphExec); }

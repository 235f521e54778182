// A program that calls cuBLAS and knows nothing of gemmsmith. It prints a line for each product.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdio>
#include <string_view>

#include "product.hpp"

namespace cublas_program {
namespace {

void replay(cudaStream_t stream, int replays, const auto& launches) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  require(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "beginning a capture");
  launches();
  require(cudaStreamEndCapture(stream, &graph), "ending a capture");
  require(cudaGraphInstantiateWithFlags(&executable, graph, 0), "instantiating");
  require(cudaGraphDestroy(graph), "destroying a graph");
  for (int i = 0; i < replays; ++i) require(cudaGraphLaunch(executable, stream), "replaying");
  require(cudaStreamSynchronize(stream), "a replay");
  require(cudaGraphExecDestroy(executable), "destroying an executable graph");
}

void run(const Case& spec, int replays) {
  cudaStream_t stream = nullptr;
  require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
  {
    Product product(spec, stream);
    cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
    if (replays < 0) {
      status = product.launch();
    } else {
      replay(stream, replays, [&] { status = std::max(product.launch(), product.launch()); });
      // A later graph may get the same addresses, and holds no product.
      replay(stream, 1, [] {});
    }
    require(cudaStreamSynchronize(stream), spec.name);
    std::printf("%s: status %d, %s\n", spec.name, status, product.verdict().c_str());
    std::fflush(stdout);
  }
  require(cudaStreamDestroy(stream), "destroying a stream");
}

}  // namespace
}  // namespace cublas_program

/// `which` is a case's name, "servable" or "vendors". With `replays` of 0 or more, each case is recorded
/// twice into a graph, which is replayed that often.
extern "C" void run_cases(const char* which, int replays) {
  using namespace cublas_program;
  const std::string_view name = which;
  for (const Case& spec : servable_cases()) {
    if (name == spec.name || name == "servable") run(spec, replays);
  }
  for (const Case& spec : vendors_cases()) {
    if (name == spec.name || name == "vendors") run(spec, replays);
  }
}

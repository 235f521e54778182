// Host side: how a launch that is being captured follows the kernel before it. An ordinary kernel never lets
// a dependent one start early, but a graph's edge can.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/cuda/capture.cuh"

namespace gemmsmith::stages {

enum class Start : std::uint8_t {
  when_admitted,  ///< By the previous kernel. Always so outside a capture.
  after_end,      ///< Of an ordinary kernel. That takes less time than being admitted by its end.
  beside,         ///< Once an ordinary kernel has begun. It may be writing any operand, even fixed weights.
};

/// Made just before a launch.
class GraphEdge {
 public:
  /// Blocks that start beside another kernel go wherever there is room first. `keeps_balance` says that this
  /// cannot give a multiprocessor more than its share.
  GraphEdge(cudaStream_t stream, bool keeps_balance) : stream_(stream), before_(capture_of(stream)) {
    if (before_.tail == nullptr) return;
    // Our products and other dependent kernels know best when to admit the next.
    const auto kernel = as_ordinary_kernel(before_.tail);
    if (!kernel) return;
    const bool beside = keeps_balance && kernel->shared_bytes <= kLittleBytes && !outranks(*kernel);
    start_ = beside ? Start::beside : Start::after_end;
  }

  [[nodiscard]] Start start() const { return start_; }

  /// Called once the launch has succeeded. It was a dependent one only for `Start::when_admitted`.
  void complete() {
    if (before_.graph == nullptr) return;
    CUgraphNode node = latest_product() = capture_of(stream_).tail;
    if (start_ != Start::beside) return;
    static const auto remove =
        graph_function<PFN_cuGraphRemoveDependencies_v12030>("cuGraphRemoveDependencies");
    static const auto add = graph_function<PFN_cuGraphAddDependencies_v12030>("cuGraphAddDependencies");
    const CUgraphEdgeData early{.from_port = CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER,
                                .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    // A graph that allocates memory refuses, and the plain edge stays.
    if (remove(before_.graph, &before_.tail, &node, nullptr, 1) != CUDA_SUCCESS) return;
    if (add(before_.graph, &before_.tail, &node, &early, 1) != CUDA_SUCCESS &&
        add(before_.graph, &before_.tail, &node, nullptr, 1) != CUDA_SUCCESS)
      throw Error("CUDA refused to order a product after the kernel before it in a graph");
  }

 private:
  /// Kernels with more shared memory, such as attention and collectives, are left alone. A product that
  /// starts beside them runs slower, and its waiting blocks would keep other streams out for long.
  static constexpr std::uint64_t kLittleBytes = 1024;

  /// Blocks of a higher priority may start first, and would then wait for blocks that they keep out.
  [[nodiscard]] bool outranks(const OrdinaryKernel& kernel) const {
    int priority = 0;
    return cudaStreamGetPriority(stream_, &priority) != cudaSuccess || priority < kernel.priority;
  }

  cudaStream_t stream_;
  Capture before_;
  Start start_ = Start::when_admitted;
};

}  // namespace gemmsmith::stages

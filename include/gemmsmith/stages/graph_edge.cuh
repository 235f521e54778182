// Host side: how a launch that is being captured follows the kernel before it. An ordinary kernel never lets
// a dependent one start early, but a graph's edge can.
#pragma once

#include <cudaTypedefs.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "gemmsmith/stages/driver.cuh"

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
  GraphEdge(cudaStream_t stream, bool keeps_balance) : stream_(stream) {
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    if (stream != nullptr) cudaStreamIsCapturing(stream, &status);
    capturing_ = status == cudaStreamCaptureStatusActive;
    previous_ = capturing_ ? only_tail() : nullptr;
    if (previous_ == nullptr || !is_ordinary_kernel(previous_)) return;
    start_ = keeps_balance && leaves_room(previous_) ? Start::beside : Start::after_end;
  }

  [[nodiscard]] Start start() const { return start_; }

  /// Called once the launch has succeeded. It was a dependent one only for `Start::when_admitted`.
  void complete() {
    if (!capturing_) return;
    CUgraphNode node = latest_product() = only_tail();
    if (start_ != Start::beside) return;
    static const auto remove = entry<PFN_cuGraphRemoveDependencies_v12030>("cuGraphRemoveDependencies");
    static const auto add = entry<PFN_cuGraphAddDependencies_v12030>("cuGraphAddDependencies");
    const CUgraphEdgeData early{.from_port = CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER,
                                .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    if (remove(graph_, &previous_, &node, nullptr, 1) != CUDA_SUCCESS) return;
    if (add(graph_, &previous_, &node, &early, 1) != CUDA_SUCCESS &&
        add(graph_, &previous_, &node, nullptr, 1) != CUDA_SUCCESS)
      throw Error("CUDA refused to order a product after the kernel before it in a graph");
  }

 private:
  /// The runtime cannot describe a kernel that another copy of it has launched.
  template <typename Pointer>
  static Pointer entry(const char* name) {
    return driver_function<std::remove_pointer_t<Pointer>>(name, 12030);
  }

  static CUgraphNode& latest_product() {
    thread_local CUgraphNode node = nullptr;
    return node;
  }

  /// The node that the stream's next work follows in the plain way, if there is just one.
  CUgraphNode only_tail() {
    static const auto get = entry<PFN_cuStreamGetCaptureInfo_v12030>("cuStreamGetCaptureInfo");
    CUstreamCaptureStatus status{};
    const CUgraphNode* nodes = nullptr;
    const CUgraphEdgeData* edges = nullptr;
    std::size_t count = 0;
    if (get(stream_, &status, nullptr, &graph_, &nodes, &edges, &count) != CUDA_SUCCESS) return nullptr;
    return count == 1 && (edges == nullptr || edges->from_port == 0) ? *nodes : nullptr;
  }

  /// Our products and other dependent kernels know best when to admit the next. Nothing tells whether a
  /// graph's first kernel does.
  static bool is_ordinary_kernel(CUgraphNode node) {
    static const auto type_of = entry<PFN_cuGraphNodeGetType_v10000>("cuGraphNodeGetType");
    static const auto edges_to = entry<PFN_cuGraphNodeGetDependencies_v12030>("cuGraphNodeGetDependencies");
    CUgraphNodeType type{};
    CUgraphNode before = nullptr;
    CUgraphEdgeData edge{};
    std::size_t count = 1;
    return node != latest_product() && type_of(node, &type) == CUDA_SUCCESS &&
           type == CU_GRAPH_NODE_TYPE_KERNEL && edges_to(node, &before, &edge, &count) == CUDA_SUCCESS &&
           count != 0 && edge.type == CU_GRAPH_DEPENDENCY_TYPE_DEFAULT;
  }

  /// Kernels with much shared memory, such as attention and collectives, are left alone. A product that
  /// starts beside them runs slower, and its waiting blocks would keep other streams out for long.
  static bool leaves_room(CUgraphNode kernel) {
    constexpr unsigned kLittleBytes = 1024;
    static const auto params_of = entry<PFN_cuGraphKernelNodeGetParams_v12000>("cuGraphKernelNodeGetParams");
    static const auto attribute_of = entry<PFN_cuFuncGetAttribute_v2020>("cuFuncGetAttribute");
    CUDA_KERNEL_NODE_PARAMS params{};
    int static_bytes = 0;
    return params_of(kernel, &params) == CUDA_SUCCESS &&
           attribute_of(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, params.func) == CUDA_SUCCESS &&
           params.sharedMemBytes + static_bytes <= kLittleBytes;
  }

  cudaStream_t stream_;
  bool capturing_ = false;
  CUgraph graph_ = nullptr;
  CUgraphNode previous_ = nullptr;
  Start start_ = Start::when_admitted;
};

}  // namespace gemmsmith::stages

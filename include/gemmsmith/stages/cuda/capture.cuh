// Host side: what can be learnt of the graph that a stream is being captured into. The driver is asked, since
// the runtime cannot describe a kernel that another copy of it has launched.
#pragma once

#include <cudaTypedefs.h>

#include <climits>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "gemmsmith/stages/cuda/driver.cuh"

namespace gemmsmith::stages {

template <typename Pointer>
Pointer graph_function(const char* name) {
  return driver_function<std::remove_pointer_t<Pointer>>(name, 12030);
}

struct Capture {
  CUgraph graph = nullptr;  ///< Null unless the stream is being captured.
  cuuint64_t id = 0;
  CUgraphNode tail = nullptr;  ///< What the stream's next work follows in the plain way, if just one node.
};

inline Capture capture_of(cudaStream_t stream) {
  cudaStreamCaptureStatus capturing = cudaStreamCaptureStatusNone;
  if (stream != nullptr) cudaStreamIsCapturing(stream, &capturing);
  if (capturing != cudaStreamCaptureStatusActive) return {};
  static const auto get = graph_function<PFN_cuStreamGetCaptureInfo_v12030>("cuStreamGetCaptureInfo");
  Capture capture;
  CUstreamCaptureStatus status{};
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  std::size_t count = 0;
  if (get(stream, &status, &capture.id, &capture.graph, &nodes, &edges, &count) != CUDA_SUCCESS) return {};
  if (count == 1 && (edges == nullptr || edges->from_port == 0)) capture.tail = *nodes;
  return capture;
}

/// The node of the last product that this thread captured.
inline CUgraphNode& latest_product() {
  thread_local CUgraphNode node = nullptr;
  return node;
}

/// A kernel that is neither one of our products nor a dependent launch.
struct OrdinaryKernel {
  CUgraphNode before = nullptr;    ///< One of the nodes that it follows.
  std::uint64_t shared_bytes = 0;  ///< Of a block; the most there is, if the driver does not say.
  std::uint64_t threads = 0;       ///< Of the grid.
  int priority = INT_MAX;          ///< Greater is lower; the lowest, if the driver does not say.
};

/// Nothing for a graph's first kernel either: no edge tells how that was launched.
inline std::optional<OrdinaryKernel> as_ordinary_kernel(CUgraphNode node) {
  static const auto type_of = graph_function<PFN_cuGraphNodeGetType_v10000>("cuGraphNodeGetType");
  static const auto edges_to =
      graph_function<PFN_cuGraphNodeGetDependencies_v12030>("cuGraphNodeGetDependencies");
  static const auto params_of =
      graph_function<PFN_cuGraphKernelNodeGetParams_v12000>("cuGraphKernelNodeGetParams");
  static const auto attribute_of = graph_function<PFN_cuFuncGetAttribute_v2020>("cuFuncGetAttribute");
  static const auto setting_of =
      graph_function<PFN_cuGraphKernelNodeGetAttribute_v11000>("cuGraphKernelNodeGetAttribute");
  OrdinaryKernel kernel{.shared_bytes = UINT64_MAX};
  CUgraphNodeType type{};
  CUgraphEdgeData edge{};
  std::size_t count = 1;
  if (node == nullptr || node == latest_product() || type_of(node, &type) != CUDA_SUCCESS ||
      type != CU_GRAPH_NODE_TYPE_KERNEL || edges_to(node, &kernel.before, &edge, &count) != CUDA_SUCCESS ||
      count == 0 || edge.type != CU_GRAPH_DEPENDENCY_TYPE_DEFAULT)
    return std::nullopt;
  CUDA_KERNEL_NODE_PARAMS params{};
  int static_bytes = 0;
  if (params_of(node, &params) == CUDA_SUCCESS &&
      attribute_of(&static_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, params.func) == CUDA_SUCCESS) {
    kernel.shared_bytes = params.sharedMemBytes + static_bytes;
    kernel.threads = std::uint64_t{params.gridDimX} * params.gridDimY * params.gridDimZ * params.blockDimX *
                     params.blockDimY * params.blockDimZ;
  }
  CUkernelNodeAttrValue value{};
  if (setting_of(node, CU_LAUNCH_ATTRIBUTE_PRIORITY, &value) == CUDA_SUCCESS)
    kernel.priority = value.priority;
  return kernel;
}

}  // namespace gemmsmith::stages

#include "backends/cuda/prefetch/relay.hpp"

#include <array>
#include <cstring>

#include "backends/cuda/prefetch/pattern.hpp"

namespace gemmsmith::cuda::prefetch {
namespace {

struct Offer {
  stages::Capture capture;
  std::int64_t most_bytes = 0;
};

thread_local Offer latest_offer;

}  // namespace

void offer_relay(cudaStream_t stream, std::int64_t most_bytes) {
  latest_offer = {stages::capture_of(stream), most_bytes};
}

void request_relay(const stages::Capture& capture, const void* weights, std::int64_t bytes) {
  using stages::graph_function;
  if (capture.id != latest_offer.capture.id || capture.tail != latest_offer.capture.tail) return;
  const stages::Relay relay = plan_relay(weights, bytes, latest_offer.most_bytes);
  if (relay.chunks == 0) return;

  static const auto get = graph_function<PFN_cuGraphKernelNodeGetParams_v12000>("cuGraphKernelNodeGetParams");
  static const auto set = graph_function<PFN_cuGraphKernelNodeSetParams_v12000>("cuGraphKernelNodeSetParams");
  CUDA_KERNEL_NODE_PARAMS node{};
  if (get(capture.tail, &node) != CUDA_SUCCESS || node.kernelParams == nullptr) return;
  // The node owns its arguments, which need not be aligned.
  stages::Params params;
  std::memcpy(&params, node.kernelParams[0], sizeof(params));
  params.relay = relay;
  std::array<void*, 2> arguments = {&params, node.kernelParams[1]};
  node.kernelParams = arguments.data();
  // A refusal leaves the node as it was, which is only slower.
  set(capture.tail, &node);
}

}  // namespace gemmsmith::cuda::prefetch

// Memory idles from one product's last load to the next one's first. In a graph, the next product can leave
// word of its weights in the arguments of the one before, which then draws some of them into L2 as it ends.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/cuda/capture.cuh"

namespace gemmsmith::cuda::prefetch {

/// Called just after a dense Hopper kernel has been launched. It has time to fetch `most_bytes`.
void offer_relay(cudaStream_t stream, std::int64_t most_bytes);

/// Takes up the offer if the capture's last node made one. The weights fill `bytes` from an aligned address.
void request_relay(const stages::Capture& capture, const void* weights, std::int64_t bytes);

}  // namespace gemmsmith::cuda::prefetch

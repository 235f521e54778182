// The compiled kernels, one for each of `model::hopper::kKernels`.
#pragma once

#include <cstddef>

namespace gemmsmith::cuda::sm90 {

/// The instances are dealt out among this many translation units, which compile in parallel.
inline constexpr std::size_t kShards = GEMMSMITH_SHARDS;

/// The kernel of instance `index * kShards + Shard`.
template <std::size_t Shard>
const void* kernel_in_shard(std::size_t index, bool f16);

}  // namespace gemmsmith::cuda::sm90

// The compiled kernels, one for each of `kTiles`.
#pragma once

#include <cstddef>

namespace gemmsmith::cuda::grouped {

/// The instances are dealt out among this many translation units, which compile in parallel.
inline constexpr std::size_t kShards = 2;

/// The kernel of instance `index * kShards + Shard`.
template <std::size_t Shard>
const void* kernel_in_shard(std::size_t index, bool f16);

}  // namespace gemmsmith::cuda::grouped

// Which bytes of a product's weights are fetched into L2 while other kernels run, and how fast. This needs
// neither a GPU nor CUDA.
#pragma once

#include <cstdint>

#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"
#include "gemmsmith/stages/sm90/params.hpp"

namespace gemmsmith::cuda::prefetch {

inline constexpr std::uint32_t kChunkBytes = 4096;
/// Each asks for one chunk a turn, which takes it some 130 ns.
inline constexpr std::uint32_t kWarps = 128;

/// Chunks are spread evenly over the weights. All blocks of a product stream at once, so it gains only what
/// the slowest of them does.
struct Pattern {
  std::uint32_t chunks = 0;
  std::uint32_t cycles_a_turn = 0;
  std::uint64_t stride = 0;  ///< In bytes.
};

/// Returns the size of the weights if they fill one aligned range of memory, else 0.
std::int64_t contiguous_bytes(const Problem& problem);

/// Whether the product waits for memory, and reads all of one aligned range of it.
bool suits(const Problem& problem, const Device& device);

/// For a problem that suits, with so many light kernels to run beside. No chunks if a branch would not pay.
Pattern plan_pattern(const Problem& problem, const Device& device, int kernels);

/// What a kernel of so many blocks can fetch for the next one, without delaying that.
std::int64_t most_relayed_bytes(std::int64_t blocks, bool fills_multiprocessor, const Device& device);

/// For weights that fill `bytes`. No chunks if it would not pay.
stages::Relay plan_relay(const void* weights, std::int64_t bytes, std::int64_t most_bytes);

}  // namespace gemmsmith::cuda::prefetch

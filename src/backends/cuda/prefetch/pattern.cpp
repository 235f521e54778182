#include "backends/cuda/prefetch/pattern.hpp"

#include <algorithm>

#include "backends/cuda/common/device.hpp"
#include "backends/cuda/common/lines.hpp"

namespace gemmsmith::cuda::prefetch {
namespace {

/// The gain falls as tokens grow, and is about gone here.
constexpr std::int64_t kMostTokens = 32;
/// The rest keeps the memory's latency low for those kernels.
constexpr double kShareOfBandwidth = 0.6;
/// A line may be held in both halves of L2.
constexpr double kShareOfCache = 0.48;
constexpr double kLightKernelMicroseconds = 1.3;
/// Fewer gain less than the branch costs.
constexpr double kLeastBytes = 4e6;
constexpr std::int64_t kLineBytes = 128;

}  // namespace

std::int64_t contiguous_bytes(const Problem& problem) {
  // Only the device knows which groups' weights are read.
  if (problem.grouped()) return 0;
  const Lines weights = lines_of(problem, Side::b);
  const bool dense = weights.layout == Layout::packed ||
                     weights.bytes() == bytes_of(weights.type, weights.batches * problem.n * problem.k);
  return dense && problem.b.alignment == 16 ? weights.bytes() : 0;
}

bool suits(const Problem& problem, const Device& device) {
  return is_hopper(device) && problem.m <= kMostTokens &&
         static_cast<double>(contiguous_bytes(problem)) >= kLeastBytes;
}

Pattern plan_pattern(const Problem& problem, const Device& device, int kernels) {
  const std::int64_t weight_bytes = lines_of(problem, Side::b).bytes();
  const double bytes_a_microsecond = kShareOfBandwidth * device.memory_gbps * 1e3;
  const double bytes =
      std::min({kernels * kLightKernelMicroseconds * bytes_a_microsecond,
                kShareOfCache * static_cast<double>(device.l2_bytes), static_cast<double>(weight_bytes)});
  if (bytes < kLeastBytes) return {};
  const auto chunks = static_cast<std::uint32_t>(bytes / kChunkBytes);
  return {.chunks = chunks,
          .cycles_a_turn =
              static_cast<std::uint32_t>(kWarps * kChunkBytes / bytes_a_microsecond * device.clock_ghz * 1e3),
          .stride = static_cast<std::uint64_t>(weight_bytes / chunks / kLineBytes * kLineBytes)};
}

std::int64_t most_relayed_bytes(std::int64_t blocks, bool fills_multiprocessor, const Device& device) {
  // Beside a smaller block the next kernel has started already, and prefetches too.
  const std::int64_t chunks = fills_multiprocessor ? 7 : 3;
  return std::min<std::int64_t>(blocks, device.compute_units) * chunks * stages::Relay::kChunkBytes;
}

stages::Relay plan_relay(const void* weights, std::int64_t bytes, std::int64_t most_bytes) {
  // A product asks for this many at once as it starts, so a small one waits for latency alone.
  constexpr std::int64_t kFirstBytes = 8'000'000;
  const std::int64_t chunks = std::min(most_bytes, (bytes - kFirstBytes) / 2) / stages::Relay::kChunkBytes;
  if (chunks <= 0) return {};
  const std::int64_t stride = std::min<std::int64_t>(bytes / chunks, UINT32_MAX) / kLineBytes * kLineBytes;
  return {static_cast<const std::uint8_t*>(weights), static_cast<std::uint32_t>(chunks),
          static_cast<std::uint32_t>(stride)};
}

}  // namespace gemmsmith::cuda::prefetch

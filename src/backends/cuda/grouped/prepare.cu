// With few tokens each launch costs as much as its work, so the quantiser, the sort and the prefetch share
// one.
#include <algorithm>

#include "backends/cuda/elementwise/quantize.hpp"
#include "backends/cuda/elementwise/rows.cuh"
#include "backends/cuda/elementwise/rows.hpp"
#include "backends/cuda/grouped/sort.cuh"

namespace gemmsmith::cuda::grouped {
namespace {

constexpr int kFewThreads = 256;
constexpr int kMostThreads = 1024;
constexpr std::int64_t kFewTokens = 512;
constexpr std::uint32_t kFewSlots = 16 * kFewThreads;
constexpr std::uint32_t kMostSortBlocks = 128;
constexpr std::uint32_t kPrefetchBlocks = 64;

/// The blocks of the tokens come first, then those of the sort, and then those of the prefetch.
struct Preparation {
  RowJob tokens;
  Sort sort;
  Prefetch prefetch;
  std::uint32_t sort_blocks;
};

/// The blocks take turns among the slots, with one warp each.
GEMMSMITH_DEVICE void prefetch_weights(const Preparation& job, std::uint32_t block) {
  const Prefetch& prefetch = job.prefetch;
  const std::uint32_t slots = min(prefetch.slots, kPrefetchBlocks);
  const std::uint32_t sharers = kPrefetchBlocks / slots;
  const std::uint32_t wanted = min(prefetch.expert_chunks, prefetch.chunks / slots);
  admit_next_and_await_previous();
  const std::int32_t expert = job.sort.routing.expert_of(block % slots);
  if (expert < 0 || block / slots >= sharers) return;
  const std::byte* const weights = prefetch.weights + expert * prefetch.expert_stride;
#pragma unroll 1
  for (std::uint32_t i = block / slots + threadIdx.x * sharers; i < wanted; i += kWarp * sharers) {
    // Multiples of the golden ratio lie evenly, so all of the expert's tiles gain alike.
    const std::uint64_t chunk = __umulhi(i * 0x9E3779B9U, prefetch.expert_chunks);
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(weights + chunk * Prefetch::kChunkBytes),
                 "r"(Prefetch::kChunkBytes));
  }
}

template <DType Type>
__global__ void __launch_bounds__(kMostThreads, 1) prepare(const __grid_constant__ Preparation job) {
  const auto rows = static_cast<std::uint32_t>(job.tokens.normalizer.out.rows);
  if (blockIdx.x < rows) {
    Row<Type, kMostOctetsPerThread> row(job.tokens);
    admit_next_and_await_previous();
    row.load();
    row.encode();
  } else if (blockIdx.x - rows < job.sort_blocks) {
    const Sorter sorter(job.sort, blockIdx.x - rows, job.sort_blocks);
    admit_next_and_await_previous();
    sorter.run();
  } else if (threadIdx.x < kWarp) {
    prefetch_weights(job, blockIdx.x - rows - job.sort_blocks);
  }
}

bool rides_along(const Quantizer& tokens) {
  return tokens.lines <= kFewTokens && tokens.k <= kFewThreads * kMostOctetsPerThread * kOctet &&
         is_16bit(tokens.values.type) && !tokens.measures_tensor() && takes_rows(nullptr, &tokens);
}

}  // namespace

void prepare_layer(const Sort& sort, const Quantizer* tokens, const Prefetch& prefetch, cudaStream_t stream) {
  Preparation job{.tokens = {}, .sort = sort, .prefetch = prefetch, .sort_blocks = 0};
  if (sort.slot_of_row != nullptr)
    job.sort_blocks = std::min(kMostSortBlocks, stages::ceil_div(sort.slots, 256U));
  if (tokens != nullptr && sort.slots <= kFewSlots && rides_along(*tokens)) {
    job.tokens.normalizer = {.values = tokens->values, .out = {.rows = tokens->lines, .columns = tokens->k}};
    job.tokens.quantizer = *tokens;
    job.tokens.octets = static_cast<std::uint32_t>(tokens->k / kOctet);
    job.tokens.step = RowStep::encode;
  } else if (tokens != nullptr) {
    quantize(*tokens, stream);
  }
  const auto blocks = static_cast<unsigned>(job.tokens.normalizer.out.rows + job.sort_blocks);
  if (blocks == 0) return;
  cudaLaunchAttribute overlap = stages::dependent_launch();
  const cudaLaunchConfig_t config{dim3(blocks + (prefetch.chunks != 0 ? kPrefetchBlocks : 0)),
                                  dim3(sort.slots <= kFewSlots ? kFewThreads : kMostThreads),
                                  2 * sizeof(std::uint32_t) * sort.routing.experts,
                                  stream,
                                  &overlap,
                                  1};
  const bool is_f16 = job.tokens.normalizer.values.type == DType::f16;
  check(cudaLaunchKernelEx(&config, is_f16 ? prepare<DType::f16> : prepare<DType::bf16>, job),
        "sorting the slots");
}

}  // namespace gemmsmith::cuda::grouped

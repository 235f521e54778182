// The kernels that stand around the grouped products.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "backends/cuda/common/runtime.hpp"
#include "backends/cuda/grouped/strips.hpp"
#include "backends/quantizer.hpp"
#include "gemmsmith/stages/common/experts.hpp"

namespace gemmsmith::cuda::grouped {

/// Cuts the groups of a product that is no layer into strips.
void cut_strips(const Problem& problem, const void* groups, const StripTable& table, cudaStream_t stream);

/// Slots are sorted by expert, and keep their order within one. Those without an expert get no row.
struct Sort {
  stages::Routing routing;
  std::uint32_t slots = 0;
  std::uint32_t* slot_of_row = nullptr;  ///< Nothing is sorted if it is null.
  std::uint32_t* row_of_slot = nullptr;
  std::array<StripTable, 2> tables;
};

/// Memory would idle until the first product knows its tiles, so part of its weights is drawn into L2.
struct Prefetch {
  static constexpr std::uint32_t kChunkBytes = 4096;

  const std::byte* weights = nullptr;
  std::int64_t expert_stride = 0;
  std::uint32_t expert_chunks = 0;
  std::uint32_t chunks = 0;  ///< This many are fetched in all,
  std::uint32_t slots = 1;   ///< for the experts of this many slots.
};

/// Does what comes before a layer's first product, in one launch if the tokens are few. `tokens` may be null.
void prepare_layer(const Sort& sort, const Quantizer* tokens, const Prefetch& prefetch, cudaStream_t stream);

/// Copies each token to its slots' rows. Both sides are aligned to 16 bytes.
struct Spread {
  const std::byte* tokens = nullptr;
  std::int64_t token_stride = 0;
  std::byte* rows = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t bytes = 0;
  std::uint32_t top = 0;
};

void spread(const Spread& job, const Sort& sort, cudaStream_t stream);

struct Combine {
  stages::Routing routing;
  const std::uint32_t* row_of_slot = nullptr;  ///< Without it, a slot's row is its own number.
  const void* results = nullptr;               ///< They have D's type, and rows aligned to 16 bytes.
  std::int64_t results_ld = 0;
  stages::OutputView d;
  std::uint32_t top = 0;
  bool weighs = true;
};

/// It must follow the second product, which starts only once the routing and the rows are complete.
void combine(const Combine& job, cudaStream_t stream);

}  // namespace gemmsmith::cuda::grouped

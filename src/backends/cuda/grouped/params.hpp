// The one argument of a grouped kernel.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cuda/grouped/strips.hpp"
#include "gemmsmith/stages/sm90/params.hpp"

namespace gemmsmith::cuda::grouped {

/// A warp's lanes can hold this many slots, which then need no sort.
inline constexpr std::uint32_t kMostUnsortedSlots = 32;

inline constexpr int kMostStages = 14;

/// A tile's lines come as two halves: gate and up, or else neighbours.
struct Halves {
  std::array<stages::TensorMap, 2> maps;
  std::uint32_t second_box = 0;  ///< The second half's box starts this many lines on.
  /// Column c of D's half h has line `c * line_step + h * up_line` of B.
  std::uint32_t line_step = 1;
  std::uint32_t up_line = 0;
  std::uint32_t up_padding =
      0;  ///< The up projection's block scales count as if it began this many lines later.
};

/// Where the rows of D find their tokens. Row r has slot `slots[r]`, or r without that list.
struct Sources {
  const std::uint32_t* slots = nullptr;
  stages::Divisor top{};
};

struct Params : stages::Params {
  Halves halves;
  Tiling tiling;
  Sources sources;
  stages::Routing routing;
  const std::byte* tokens = nullptr;
  std::int64_t token_batch_bytes = 0;
  std::uint32_t token_line_bytes = 0;
  std::uint32_t k_bytes = 0;  ///< A token has this many.
  std::uint32_t k_steps = 1;
  stages::Divisor workers{};
  std::uint32_t unsorted_slots = 0;  ///< Unless it is 0, there is no table, and each slot is a strip.
  bool token_boxes = false;          ///< The tokens are adjacent, so TMA brings them, through `a_maps.whole`.
  bool weighs_input = false;         ///< The router's weights multiply the sums.
  bool follows_product = false;      ///< Only the tokens and their scales wait for the previous kernel.
};

}  // namespace gemmsmith::cuda::grouped

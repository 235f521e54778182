// What the generic kernels and their host code share.
#pragma once

#include <cstdint>

#include "backends/cuda/common/source.hpp"
#include "backends/experts/row_tiles.hpp"
#include "gemmsmith/stages/common/formula.hpp"
#include "gemmsmith/stages/common/schedule.hpp"

namespace gemmsmith::cuda::generic {

/// How products are formed. `f16_blocks` applies block scales as it goes; `f32` and `f64` use no matrix unit.
enum class Arithmetic : std::uint8_t { f16, f16_blocks, bf16, i8, tf32, f32, f64 };

/// The type that both inputs have in shared memory.
GEMMSMITH_HD constexpr DType operand_type(Arithmetic arithmetic) {
  switch (arithmetic) {
    case Arithmetic::f16:
    case Arithmetic::f16_blocks: return DType::f16;
    case Arithmetic::bf16: return DType::bf16;
    case Arithmetic::i8: return DType::i8;
    case Arithmetic::f64: return DType::f64;
    case Arithmetic::tf32:
    case Arithmetic::f32: break;
  }
  return DType::f32;
}

GEMMSMITH_HD constexpr int sum_bytes(Arithmetic arithmetic) { return arithmetic == Arithmetic::f64 ? 8 : 4; }

/// A K step takes 128 bytes of every line, whatever the type.
inline constexpr int kStepChunks = 8;

GEMMSMITH_HD constexpr int step_length(Arithmetic arithmetic) {
  return kStepChunks * kChunkBits / bits_of(operand_type(arithmetic));
}

struct Tile {
  int m;
  int n;
  int warps_m;
  int warps_n;
  int stages;
  int resident;  ///< Blocks on one multiprocessor.

  [[nodiscard]] GEMMSMITH_HD constexpr int threads() const { return 32 * warps_m * warps_n; }
  [[nodiscard]] GEMMSMITH_HD constexpr int stage_chunks() const { return (m + n) * kStepChunks; }
  /// The finished sums reuse the stages' memory.
  [[nodiscard]] GEMMSMITH_HD constexpr int shared_bytes() const {
    return stages * stage_chunks() * kChunkBytes;
  }

  bool operator==(const Tile&) const = default;
};

inline constexpr Tile kLargeTile{.m = 128, .n = 128, .warps_m = 2, .warps_n = 4, .stages = 3, .resident = 1};
inline constexpr Tile kSmallTile{.m = 32, .n = 64, .warps_m = 1, .warps_n = 4, .stages = 4, .resident = 3};

/// How an input reaches shared memory.
enum class Route : std::uint8_t {
  copied,      ///< Asynchronously, 16 bytes at a time.
  transposed,  ///< Likewise, but stored [K,N]: 16-bit weights, which `ldmatrix` turns round.
  converted,   ///< Through registers, from any alignment, order or type.
};

struct Input {
  Source source;
  Route route = Route::converted;
  std::int64_t line_bytes = 0;  ///< From one line to the next, if `copied`.
  stages::InputView block_scales;
};

struct Params {
  Input a;
  Input b;
  stages::Dealer schedule;
  experts::RowTiles row_tiles;
  stages::Formula<float> formula;
  stages::Formula<double> wide_formula;  ///< For f64 and i32 outputs.
  std::uint32_t* arrivals = nullptr;     ///< One counter for each shared tile.
  void* partial_sums = nullptr;          ///< One tile for each slot of the schedule.
};

/// The large tile's f64 sums would not fit the registers.
constexpr bool exists(Arithmetic arithmetic, const Tile& tile) {
  return arithmetic != Arithmetic::f64 || tile == kSmallTile;
}

template <Arithmetic kArithmetic, bool kLarge>
struct Instance {};

template <bool kLarge>
constexpr Tile kTileOf = kLarge ? kLargeTile : kSmallTile;

/// Calls `visit` with the `Instance` that has this arithmetic and tile.
template <Arithmetic kTried = Arithmetic::f16, typename Visit>
auto with_instance(Arithmetic arithmetic, const Tile& tile, Visit visit) {
  if constexpr (kTried != Arithmetic::f64) {
    constexpr auto kNext = static_cast<Arithmetic>(static_cast<int>(kTried) + 1);
    if (arithmetic != kTried) return with_instance<kNext>(arithmetic, tile, visit);
  }
  if constexpr (exists(kTried, kLargeTile)) {
    if (tile == kLargeTile) return visit(Instance<kTried, true>());
  }
  return visit(Instance<kTried, false>());
}

/// A kernel that takes one Params, for `cudaLaunchKernel`.
const void* kernel_for(Arithmetic arithmetic, const Tile& tile);

}  // namespace gemmsmith::cuda::generic

// The inner loops, compiled once for each instruction set and reached through plain function pointers.
//
// They compute on words. A word is an f32, an f64, or for INT8 two neighbours along K widened to 16 bits.
// A "line" is a row of A or a column of B.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "gemmsmith/stages/common/formula.hpp"
#include "model/cpu/config.hpp"

namespace gemmsmith::experts {
struct ActivateSums;
struct CombineSlots;
}  // namespace gemmsmith::experts

namespace gemmsmith::cpu {

namespace squares {
struct Unit;
}  // namespace squares

inline constexpr int kCacheLine = 64;
/// The most words in one step along K. Buffers are padded to it.
inline constexpr std::int64_t kMaxStep = 128;
inline constexpr std::int64_t kSquareWords = kGroup * kGroup;

/// A scale of weights beside unquantised tokens, as the decoders read it whatever its stored type.
struct DecodedScale {
  float scale = 1;
  std::uint32_t zero_point = kDefaultZeroPoint;
};

/// Scales of one line as they are stored, and what they are multiplied by.
struct StoredScales {
  const void* data = nullptr;
  DType type = DType::f32;
  const std::uint8_t* zero_points = nullptr;  ///< They lie like the scales, if there are any.
  std::int64_t first = 0;
  std::int64_t stride = 1;
  std::int64_t count = 0;
  float unit = 1;
};

/// Some lines of an input over a stretch of K, as runs of adjacent elements. Distances are in bytes.
struct Block {
  const std::uint8_t* data = nullptr;
  std::int64_t stride = 0;        ///< From run to run.
  std::int64_t group_stride = 0;  ///< From kGroup lines to the next, where the runs lie across K.
  int lines = 0;
  int depth = 0;
  /// For FP8 and 4-bit codes: the scales at the block's depth, of the line `first_line` before the block.
  const std::uint8_t* scales = nullptr;
  std::int64_t scale_line_stride = 0;
  std::int64_t scale_depth_stride = 0;
  std::int64_t first_line = 0;
  int group_shift = 0;  ///< For INT4: log2 of the elements in a group, less that of the smallest group.
};

/// A matrix of words in scratch memory.
struct Words {
  std::byte* data = nullptr;
  std::int64_t stride = 0;  ///< In words.
  int word_bytes = 4;

  [[nodiscard]] Words from(std::int64_t row, std::int64_t column) const {
    return {data + (row * stride + column) * word_bytes, stride, word_bytes};
  }
  template <typename Word>
  [[nodiscard]] Word* row(std::int64_t index) const {
    return reinterpret_cast<Word*>(data) + index * stride;
  }
};

inline void clear(const Words& words, std::int64_t rows, std::int64_t columns) {
  for (std::int64_t row = 0; row < rows && columns > 0; ++row)
    std::memset(words.from(row, 0).data, 0, static_cast<std::size_t>(columns * words.word_bytes));
}

/// Walks through the memory of the next block while the kernels work on this one, so that memory and
/// arithmetic are busy at the same time. By default it stands still.
struct Prefetcher {
  static constexpr std::int64_t kPaceProducts = 65536;

  /// Not null: each prefetch of an unmapped address walks the page tables.
  std::uintptr_t address = std::bit_cast<std::uintptr_t>(&kPaceProducts);
  std::uintptr_t run_end = UINTPTR_MAX;
  std::int64_t run_bytes = 0;
  std::int64_t stride = 0;
  std::int64_t runs_left = 0;
  std::int64_t pace = 0;  ///< Bytes for each kPaceProducts multiplications.

  [[nodiscard]] std::int64_t step_for(std::int64_t products) const {
    return std::min<std::int64_t>(stages::ceil_div(pace * products, kPaceProducts), kCacheLine);
  }

  [[gnu::always_inline]] void advance(std::int64_t& step) {
    __builtin_prefetch(std::bit_cast<const void*>(address), 0, 2);
    address += step;
    if (address < run_end) [[likely]]
      return;
    if (--runs_left > 0) {
      run_end += stride;
      address = run_end - run_bytes;
    } else {
      address = run_end - run_bytes;
      run_end = UINTPTR_MAX;
      step = pace = 0;
    }
  }

  [[gnu::always_inline]] void advance_lines(std::int64_t count) {
    for (std::int64_t step = kCacheLine; count > 0 && runs_left > 0; --count) advance(step);
  }
};

/// One register tile's way through a Block of B.
struct Pass {
  Words a;
  Words sums;
  bool first = false;  ///< The sums start from zero.
  Prefetcher* prefetcher = nullptr;
};

/// Indexed by the rows of the register tile; null where there is no such tile.
using Multipliers = std::array<void (*)(const Block& b, const Pass& pass), kMaxTileRows + 1>;

/// The loops for one stored type.
struct TypeKernels {
  int word_depth = 1;                        ///< Elements in a word.
  float unit = 1;                            ///< A power of two that conversion leaves out.
  int step = 1;                              ///< Elements in one step of `dot`.
  std::span<const std::uint8_t> step_order;  ///< The order in which `dot` takes them, unless it is theirs.
  /// Both convert a Block without turning it, and fill the last load of each run with zeros. In `by_group`,
  /// each row is a matrix [depth, kGroup].
  void (*read_along)(const Block& block, const Words& by_line) = nullptr;
  void (*read_across)(const Block& block, const Words& by_group) = nullptr;
  /// Rounds both sizes up to whole vectors.
  void (*transpose)(const Words& from, int rows, int columns, const Words& to) = nullptr;
  Multipliers outer{};                 ///< B lies across K, and can be read in whole strips and whole words.
  Multipliers dot{};                   ///< B lies along K, in whole steps.
  const TypeKernels* words = nullptr;  ///< The loops for what `read_along` and `read_across` write.
};

/// Both copy a Block into a panel of squares without turning it, and fill the last square along K with
/// zeros. They return whether they met a subnormal number. They prefetch half as much as they copy.
struct SquareKernels {
  bool (*read_along)(const Block& block, const Words& panel, Prefetcher& prefetcher) = nullptr;
  bool (*read_across)(const Block& block, const Words& panel, Prefetcher& prefetcher) = nullptr;
};

/// A tile's finished sums and their place in D.
struct TileSums {
  DType input = DType::f32;  ///< Tells the type of the sums.
  Words sums;
  Words up_sums;  ///< Only when gated.
  std::int64_t batch = 0;
  Range rows;
  Range columns;
};

struct Kernels {
  InstructionSet isa;
  const TypeKernels& (*for_input)(DType type, Scaling scaling) = nullptr;
  const TypeKernels* int8_as_floats = nullptr;  ///< For weights beside unquantised tokens.
  void (*decode_scales)(const StoredScales& scales, DecodedScale* out) = nullptr;
  void (*finish)(const stages::Formula<float>& formula, const TileSums& tile) = nullptr;
  void (*finish_wide)(const stages::Formula<double>& formula, const TileSums& tile) = nullptr;
  void (*silu_and_mul)(DType type, const void* gate, const void* up, void* out, std::int64_t count) = nullptr;
  void (*swiglu_slot)(const experts::ActivateSums& pass, std::int64_t slot) = nullptr;
  void (*combine_slots)(const experts::CombineSlots& pass, std::int64_t token) = nullptr;
  SquareKernels bf16_squares;
  SquareKernels int8_squares;
  /// Transposes each square where it lies. Rounds both sizes up to whole squares.
  void (*turn_squares)(const Words& words, std::int64_t rows, std::int64_t columns) = nullptr;
  const squares::Unit* amx = nullptr;  ///< Set where `isa.has_amx` is.
};

/// Those that this processor can run, best first.
std::span<const Kernels> supported_kernels();

}  // namespace gemmsmith::cpu

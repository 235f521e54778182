// The inner loops, compiled once for each instruction set and reached through plain function pointers.
//
// They compute on words. A word is an f32, an f64, or for INT8 two neighbours along K widened to 16 bits.
// A "line" is a row of A or a column of B.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "gemmsmith/stages/formula.hpp"
#include "model/cpu_config.hpp"

namespace gemmsmith::cpu {

inline constexpr int kCacheLine = 64;
/// The widest vector, in words. Buffers are padded to it.
inline constexpr std::int64_t kMaxLanes = 16;
/// Words between rows of A for outer products: a constant, so that one register addresses a whole tile,
/// and an odd number of vectors, so that the rows spread over the cache's sets.
inline constexpr std::int64_t kPanelStride = kMaxPanelDepth + kMaxLanes;

/// At most kStrip lines of an input over a stretch of K, as runs of adjacent elements.
struct Block {
  const std::uint8_t* data = nullptr;
  std::int64_t stride = 0;  ///< Bytes from run to run.
  int lines = 0;
  int depth = 0;
  /// For FP8 and FP4. With s = k >> scale_shift, the factor is `scales[line * scale_stride + s]` where the
  /// runs lie along K, and `scales[s * scale_stride + line]` where they lie across.
  const float* scales = nullptr;
  int scale_stride = 0;
  int scale_shift = 0;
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

/// One register tile's way through a Block of B.
struct Pass {
  Words a;
  Words sums;
  bool first = false;  ///< The sums start from zero.
  /// What to prefetch meanwhile. A streaming kernel goes through it as through its Block, but 2^spread times
  /// more slowly, so that the passes over one Block can share the fetching of the next.
  const void* ahead = nullptr;
  int spread = 0;
};

/// Bytes that a kernel on panels prefetches for each word of depth.
inline constexpr std::int64_t kPanelPrefetchStep = 16;

/// Indexed by the rows of the register tile; null where `has_tile` says no.
using Multipliers = std::array<void (*)(const Block& b, const Pass& pass), kMaxTileRows + 1>;

/// The loops for one stored type.
struct TypeKernels {
  int word_depth = 1;  ///< Elements in a word.
  /// What a Block's scales must be multiplied by, since conversion may leave a power of two out. 0 if the
  /// type takes no scales.
  float scale_unit = 0;
  /// Both convert a Block without turning it, fill the last vector of each run with zeros, and prefetch
  /// what lies `ahead` bytes further on.
  void (*read_along)(const Block& block, const Words& by_line, std::int64_t ahead) = nullptr;
  void (*read_across)(const Block& block, const Words& by_depth, std::int64_t ahead) = nullptr;
  /// Works in whole squares of vectors.
  void (*transpose)(const Words& from, int rows, int columns, const Words& to) = nullptr;
  Multipliers panel{};  ///< B is a strip of words, and its depth counts words.
  Multipliers outer{};  ///< B is a whole strip as stored, of whole words.
  Multipliers dot{};    ///< B is up to kDotColumns runs along K, as stored.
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
  const TypeKernels& (*for_type)(DType type) = nullptr;
  void (*finish)(const stages::Formula<float>& formula, const TileSums& tile) = nullptr;
  void (*finish_wide)(const stages::Formula<double>& formula, const TileSums& tile) = nullptr;
  void (*silu_and_mul)(DType type, const void* gate, const void* up, void* out, std::int64_t count) = nullptr;
};

/// Those that this processor can run, best first.
std::span<const Kernels> supported_kernels();

}  // namespace gemmsmith::cpu

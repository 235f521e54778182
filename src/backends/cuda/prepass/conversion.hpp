// Copying an input into another layout or type: the choice of kernel, and its arguments. Pure host code.
#pragma once

#include <cstdint>

#include "backends/cuda/common/source.hpp"

namespace gemmsmith::cuda {

enum class Method : std::uint8_t {
  elements,            ///< One at a time, between any layouts and alignments.
  chunks,              ///< 16 bytes at a time.
  packed_nibbles,      ///< The same, into the order of a panel of 4-bit codes.
  widened,             ///< From 8 or 4 bits to 16.
  widened_plain_e2m1,  ///< The same, but quick: from aligned words of e2m1.
  widened_packed_e2m1,
  widened_e4m3,  ///< These two are quick too, from bytes that run along K.
  widened_i8,
  transposed_8,  ///< Through shared memory. The lines of the source are the depths of the target.
  transposed_16,
  transposed_32,
  transposed_64,
};
inline constexpr int kMethods = static_cast<int>(Method::transposed_64) + 1;

inline constexpr int kConversionThreads = 256;
inline constexpr int kLanes = 32;
/// Unless it transposes, a warp takes this many lines side by side.
inline constexpr int kLinesPerWarp = 4;

/// A side of the tile that a block transposes: at least 128 bytes, so that it moves whole cache lines.
GEMMSMITH_HD constexpr int square_side(int bits) {
  if (bits == 64) return 32;
  return bits == 8 ? 128 : 64;
}

/// The target is cut into one tile for each block.
struct Conversion {
  Method method = Method::elements;
  Source from;
  Lines to;
  std::uint8_t* out = nullptr;
  int count = 0;                   ///< Elements in one store.
  std::int64_t padded_length = 0;  ///< Of the lines that are written.
  std::int64_t tiles_along = 0;
  std::int64_t tiles_across = 0;

  [[nodiscard]] constexpr std::int64_t blocks() const { return tiles_along * tiles_across * to.batches; }
};

/// Whether `plan_conversion` can write `from` as `to`.
bool can_convert(const Lines& from, const Lines& to);

/// `out` is aligned to 16 bytes. Where the strides allow, the conversion stores whole chunks, and so fills
/// each row with zeros up to a multiple of 16 bytes, or a whole panel.
Conversion plan_conversion(const Source& from, const Lines& to, void* out);

/// Slower, but takes any alignment and leaves the padding bytes of a plain `to` alone. The types must be
/// equal, and `to` is not packed in nibbles.
Conversion plan_element_copy(const Source& from, const Lines& to, void* out);

}  // namespace gemmsmith::cuda

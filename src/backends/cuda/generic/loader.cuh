// Brings one K step of an input into shared memory, with zeros wherever the input ends.
#pragma once

#include "backends/cuda/generic/instructions.cuh"

namespace gemmsmith::cuda::generic {

/// A stage holds rows of 128 bytes. Permuting each row's chunks spreads a column over all the banks.
GEMMSMITH_DEVICE int swizzled(int row, int chunk) { return row * kStepChunks + (chunk ^ (row & 7)); }

/// `Route::transposed` keeps panels of 64 lines, with one row for each of the step's 64 depths.
GEMMSMITH_DEVICE int swizzled_transposed(int line, int depth) {
  return swizzled((line & ~63) + depth, (line & 63) / 8);
}

/// The lines behind a tile's rows. Gated weights fill half of them from the gate and half from the up
/// projection.
struct TileLines {
  std::int64_t batch;
  std::int64_t first;
  std::int64_t end;  ///< Of the lines, or of the gate's.
  int span;          ///< The rows, or half of them: a power of two.

  /// Lines that exist from this row on, or a number below 1.
  [[nodiscard]] GEMMSMITH_DEVICE std::int64_t left(int row) const { return end - first - (row & (span - 1)); }
  [[nodiscard]] GEMMSMITH_DEVICE std::int64_t line(int row) const {
    return first + (row < span ? row : row - span + end);
  }
};

GEMMSMITH_DEVICE int bytes_in_chunk(std::int64_t elements_left, int element_bytes) {
  const std::int64_t bytes = elements_left * element_bytes;
  return bytes <= 0 ? 0 : static_cast<int>(bytes < kChunkBytes ? bytes : kChunkBytes);
}

template <int kRows, int kThreads, int kElementBytes>
GEMMSMITH_DEVICE void copy_step(Chunk* stage, const Input& input, const TileLines& lines,
                                std::int64_t step_depth) {
  const Source& source = input.source;
  const int chunk = threadIdx.x % kStepChunks;
  const std::int64_t depth = step_depth + chunk * (kChunkBytes / kElementBytes);
  const int bytes = bytes_in_chunk(source.lines.length - depth, kElementBytes);
  const std::uint8_t* const column = source.data + source.lines.index(lines.batch, 0, depth) * kElementBytes;
#pragma unroll
  for (int first = 0; first < kRows; first += kThreads / kStepChunks) {
    const int row = first + threadIdx.x / kStepChunks;
    const bool inside = bytes > 0 && lines.left(row) > 0;
    copy_async(stage + swizzled(row, chunk),
               inside ? column + lines.line(row) * input.line_bytes : source.data, inside ? bytes : 0);
  }
}

template <int kRows, int kThreads>
GEMMSMITH_DEVICE void copy_step_transposed(Chunk* stage, const Source& source, const TileLines& lines,
                                           std::int64_t step_depth) {
  constexpr int kChunksAcross = kRows / 8;
  const int row = threadIdx.x % kChunksAcross * 8;
  const int bytes = bytes_in_chunk(lines.left(row), 2);
  const std::uint8_t* const column =
      source.data + (lines.batch * source.lines.batch_stride + lines.line(row)) * 2;
#pragma unroll
  for (int first = 0; first < 64; first += kThreads / kChunksAcross) {
    const int depth = first + threadIdx.x / kChunksAcross;
    const bool inside = bytes > 0 && step_depth + depth < source.lines.length;
    copy_async(stage + swizzled_transposed(row, depth),
               inside ? column + (step_depth + depth) * source.lines.ld * 2 : source.data,
               inside ? bytes : 0);
  }
}

/// Not inlined: it is long, and waits on memory far longer than a call takes.
template <int kBits>
__device__ __noinline__ void convert_step(Chunk* stage, int rows, const Source& source, DType target,
                                          TileLines lines, std::int64_t step_depth) {
  constexpr int kCount = kChunkBits / kBits;
  // Neighbouring threads take neighbouring addresses.
  const bool across = source.lines.layout == Layout::line_major;
#pragma unroll 1
  for (int i = threadIdx.x; i < rows * kStepChunks; i += blockDim.x) {
    const int row = across ? i % rows : i / kStepChunks;
    const int chunk = across ? i / rows : i % kStepChunks;
    const std::int64_t depth = step_depth + chunk * kCount;
    Chunk value{};
    if (lines.left(row) > 0) {
      if (source.lines.type == target) {
        value = load_codes(source, lines.batch, lines.line(row), depth, kCount);
      } else if constexpr (kBits == 16 || kBits == 32) {
        value = load_widened<kBits>(source, target, lines.batch, lines.line(row), depth);
      }
    }
    stage[swizzled(row, chunk)] = value;
  }
}

template <DType kType, int kRows, int kThreads>
GEMMSMITH_DEVICE void load_step(Chunk* stage, const Input& input, const TileLines& lines,
                                std::int64_t depth) {
  if (input.route == Route::copied) {
    copy_step<kRows, kThreads, bits_of(kType) / 8>(stage, input, lines, depth);
  } else if (is_16bit(kType) && kRows >= 64 && input.route == Route::transposed) {
    copy_step_transposed<kRows, kThreads>(stage, input.source, lines, depth);
  } else {
    convert_step<bits_of(kType)>(stage, kRows, input.source, kType, lines, depth);
  }
}

}  // namespace gemmsmith::cuda::generic

// What one block of a conversion does. A thread starts all its loads before it uses the first, which keeps
// enough bytes on their way to fill the memory bus.
#pragma once

#include "backends/cuda/conversion.hpp"

namespace gemmsmith::cuda {

struct Place {
  std::int64_t batch;
  std::int64_t line;
  std::int64_t depth;

  [[nodiscard]] GEMMSMITH_DEVICE std::int64_t index_in(const Lines& lines) const {
    return lines.index(batch, line, depth);
  }
};

/// The grid has fewer than 2^31 blocks, and divisions of 32 bits are far cheaper.
GEMMSMITH_DEVICE Place corner_of_tile(const Conversion& job, int tile_lines, int tile_length) {
  const auto along = static_cast<std::uint32_t>(job.tiles_along);
  const auto across = static_cast<std::uint32_t>(job.tiles_across);
  const std::uint32_t strip = blockIdx.x / along;
  return {strip / across, std::int64_t{strip % across} * tile_lines,
          std::int64_t{blockIdx.x % along} * tile_length};
}

/// A thread's share of a tile: `count` elements at one depth, in each of `kLinesPerWarp` lines.
struct Share : Place {
  int lines;     ///< Those that the target has.
  int elements;  ///< Those of each line that the source has. The rest is padding.
};

GEMMSMITH_DEVICE Share share_of_thread(const Conversion& job, int count) {
  Place place = corner_of_tile(job, kConversionThreads / kLanes * kLinesPerWarp, kLanes * count);
  place.line += threadIdx.x / kLanes * kLinesPerWarp;
  place.depth += threadIdx.x % kLanes * count;
  const std::int64_t left = place.depth < job.padded_length ? job.to.count - place.line : 0;
  return {place, left < kLinesPerWarp ? static_cast<int>(left) : kLinesPerWarp,
          elements_inside(job.from.lines, place.depth, count)};
}

/// Stores `chunk_of(i)` in the share's line i.
template <typename ChunkOf>
GEMMSMITH_DEVICE void store_chunks(const Conversion& job, const Share& share, int bits, ChunkOf chunk_of) {
  Chunk* const first = reinterpret_cast<Chunk*>(job.out + (share.index_in(job.to) * bits >> 3));
  const std::int64_t stride = job.to.line_stride() * bits >> 7;
#pragma unroll
  for (int i = 0; i < kLinesPerWarp; ++i) {
    if (i < share.lines) first[i * stride] = chunk_of(i);
  }
}

GEMMSMITH_DEVICE void store_code(std::uint8_t* data, int bits, std::int64_t index, std::uint64_t code) {
  switch (bits) {
    case 64: reinterpret_cast<std::uint64_t*>(data)[index] = code; break;
    case 32: reinterpret_cast<std::uint32_t*>(data)[index] = static_cast<std::uint32_t>(code); break;
    case 16: reinterpret_cast<std::uint16_t*>(data)[index] = static_cast<std::uint16_t>(code); break;
    default: data[index * bits >> 3] = static_cast<std::uint8_t>(code);
  }
}

/// A thread takes both e2m1 of a byte.
GEMMSMITH_DEVICE void copy_elements(const Conversion& job) {
  const Source& from = job.from;
  const Share share = share_of_thread(job, from.bits < 8 ? 2 : 1);
  std::uint64_t codes[kLinesPerWarp] = {};
#pragma unroll
  for (int i = 0; i < kLinesPerWarp; ++i) {
    if (i >= share.lines || share.elements == 0) break;
    codes[i] = load_code(from, from.lines.index(share.batch, share.line + i, share.depth));
    if (share.elements == 2)
      codes[i] |= load_code(from, from.lines.index(share.batch, share.line + i, share.depth + 1)) << 4;
  }
#pragma unroll
  for (int i = 0; i < kLinesPerWarp; ++i) {
    if (i < share.lines)
      store_code(job.out, from.bits, job.to.index(share.batch, share.line + i, share.depth), codes[i]);
  }
}

GEMMSMITH_DEVICE void copy_chunks(const Conversion& job) {
  const Source& from = job.from;
  const Share share =
      share_of_thread(job, static_cast<int>(panel_elements(job.to.type)) / (kPanelBytes / kChunkBytes));
  const std::int64_t first = share.index_in(from.lines) * from.bits >> 3;
  const std::int64_t stride = from.lines.line_stride() * from.bits >> 3;
  Run runs[kLinesPerWarp];
#pragma unroll
  for (int i = 0; i < kLinesPerWarp; ++i) {
    if (i < share.lines && share.elements > 0)
      runs[i] = Run(from, first + i * stride, share.elements * from.bits);
  }
  store_chunks(job, share, from.bits, [&](int i) { return runs[i].value(); });
}

/// Decoding takes longer than memory here, so the loop stays rolled.
GEMMSMITH_DEVICE void widen_chunks(const Conversion& job) {
  const Share share = share_of_thread(job, 8);
#pragma unroll 1
  for (std::int64_t line = share.line; line < share.line + share.lines; ++line) {
    *reinterpret_cast<Chunk*>(job.out + 2 * job.to.index(share.batch, line, share.depth)) =
        load_widened<16>(job.from, job.to.type, share.batch, line, share.depth);
  }
}

GEMMSMITH_DEVICE void widen_e2m1_words(const Conversion& job) {
  const Source& from = job.from;
  const Share share = share_of_thread(job, 8);
  const auto* const first =
      reinterpret_cast<const std::uint32_t*>(from.data) + (share.index_in(from.lines) >> 3);
  const std::int64_t stride = from.lines.line_stride() >> 3;
  std::uint32_t words[kLinesPerWarp] = {};
  std::uint8_t scales[kLinesPerWarp] = {};
#pragma unroll
  for (int i = 0; i < kLinesPerWarp; ++i) {
    if (i >= share.lines || share.elements == 0) break;
    words[i] = first[i * stride];
    scales[i] = load_scale_code(from, share.batch, share.line + i, share.depth);
  }
  store_chunks(job, share, 16, [&](int i) {
    return widen<16>(DType::e2m1, job.to.type, words[i], decode_scale(from, scales[i]));
  });
}

template <typename Code>
GEMMSMITH_DEVICE void transpose_square(const Conversion& job) {
  constexpr int kBytes = sizeof(Code);
  constexpr int kCount = kChunkBytes / kBytes;
  constexpr int kSide = square_side(8 * kBytes);
  constexpr int kChunksPerRow = kSide / kCount;
  constexpr int kRowsPerTurn = kConversionThreads / kChunksPerRow;
  constexpr int kTurns = kSide / kRowsPerTurn;
  __shared__ Chunk tile[(kSide + 1) * kChunksPerRow];
  // Rows that neighbouring threads read are shifted by a chunk, which puts them in different banks.
  const auto row_of_tile = [&](int row) { return tile + row * kChunksPerRow + row / kCount; };

  const Lines& from = job.from.lines;
  const Place corner = corner_of_tile(job, kSide, kSide);
  const int first_row = threadIdx.x / kChunksPerRow;
  const int chunk = threadIdx.x % kChunksPerRow;
  const std::int64_t first_line = corner.line + chunk * kCount;
  const int elements = elements_inside(from, first_line, kCount);
  Run runs[kTurns];
#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn) {
    const std::int64_t depth = corner.depth + first_row + turn * kRowsPerTurn;
    const std::int64_t index = corner.batch * from.batch_stride + depth * from.ld + first_line;
    if (depth < from.count && elements > 0) runs[turn] = Run(job.from, index * kBytes, elements * 8 * kBytes);
  }
#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn)
    row_of_tile(first_row + turn * kRowsPerTurn)[chunk] = runs[turn].value();
  __syncthreads();

#pragma unroll 1
  for (int line = first_row; line < kSide; line += kRowsPerTurn) {
    const Place place{corner.batch, corner.line + line, corner.depth + chunk * kCount};
    if (place.line >= job.to.count || place.depth >= job.padded_length) break;
    Chunk column{};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      column.insert(i * 8 * kBytes, reinterpret_cast<const Code*>(row_of_tile(chunk * kCount + i))[line]);
    }
    *reinterpret_cast<Chunk*>(job.out + place.index_in(job.to) * kBytes) = column;
  }
}

template <Method kMethod>
GEMMSMITH_DEVICE void convert_tile(const Conversion& job) {
  if constexpr (kMethod == Method::elements) copy_elements(job);
  if constexpr (kMethod == Method::chunks) copy_chunks(job);
  if constexpr (kMethod == Method::widened) widen_chunks(job);
  if constexpr (kMethod == Method::widened_e2m1) widen_e2m1_words(job);
  if constexpr (kMethod == Method::transposed_8) transpose_square<std::uint8_t>(job);
  if constexpr (kMethod == Method::transposed_16) transpose_square<std::uint16_t>(job);
  if constexpr (kMethod == Method::transposed_32) transpose_square<std::uint32_t>(job);
  if constexpr (kMethod == Method::transposed_64) transpose_square<std::uint64_t>(job);
}

}  // namespace gemmsmith::cuda

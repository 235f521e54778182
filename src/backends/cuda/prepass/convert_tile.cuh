// What one block of a conversion does. A thread starts all its loads before it uses the first, which keeps
// enough bytes on their way to fill the memory bus.
#pragma once

#include "backends/cuda/prepass/conversion.hpp"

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

/// A thread's share of a tile: the elements of one store, in each of `kLinesPerWarp` lines.
struct Share : Place {
  int lines;     ///< Those that the target has.
  int elements;  ///< Those of each line that the source has. The rest is padding.
};

GEMMSMITH_DEVICE Share share_of_thread(const Conversion& job) {
  const int count = job.count;
  Place place = corner_of_tile(job, kConversionThreads / kLanes * kLinesPerWarp, kLanes * count);
  place.line += threadIdx.x / kLanes * kLinesPerWarp;
  place.depth += threadIdx.x % kLanes * count;
  const std::int64_t left = place.depth < job.padded_length ? job.to.count - place.line : 0;
  return {place, left < kLinesPerWarp ? static_cast<int>(left) : kLinesPerWarp,
          elements_inside(job.from.lines, place.depth, count)};
}

/// Stores `chunk_of(i)` in the share's line i, which for the first line is at `index`. The whole warp calls
/// `chunk_of`.
template <typename ChunkOf>
GEMMSMITH_DEVICE void store_chunks(const Conversion& job, const Share& share, std::int64_t index, int bits,
                                   ChunkOf chunk_of) {
  Chunk* const first = reinterpret_cast<Chunk*>(job.out) + (index * bits >> 7);
  const std::int64_t stride = job.to.line_stride() * bits >> 7;
#pragma unroll
  for (int i = 0; i < kLinesPerWarp; ++i) {
    const Chunk chunk = chunk_of(i);
    if (i < share.lines) first[i * stride] = chunk;
  }
}

/// Four neighbouring lanes bring the chunks of 128 plain nibbles, and leave with those of the packed panel.
GEMMSMITH_DEVICE Chunk shuffle_into_panel(DType type, Chunk chunk) {
  const std::uint32_t plain[4] = {
      static_cast<std::uint32_t>(chunk.low), static_cast<std::uint32_t>(chunk.low >> 32),
      static_cast<std::uint32_t>(chunk.high), static_cast<std::uint32_t>(chunk.high >> 32)};
  std::uint32_t words[4];
#pragma unroll
  for (int q = 0; q < 4; ++q) words[q] = packed_word(type, plain, q);
  // Lane b holds word q, and lane q needs it as word b: each round exchanges one bit of the two numbers.
#pragma unroll
  for (int bit = 1; bit <= 2; ++bit) {
    const bool upper = (threadIdx.x & bit) != 0;
#pragma unroll
    for (int q = 0; q < 4; ++q) {
      if ((q & bit) != 0) continue;
      const std::uint32_t received = __shfl_xor_sync(~0U, upper ? words[q] : words[q | bit], bit);
      words[q] = upper ? received : words[q];
      words[q | bit] = upper ? words[q | bit] : received;
    }
  }
  return {words[0] | std::uint64_t{words[1]} << 32, words[2] | std::uint64_t{words[3]} << 32};
}

GEMMSMITH_DEVICE void store_code(std::uint8_t* data, int bits, std::int64_t index, std::uint64_t code) {
  switch (bits) {
    case 64: reinterpret_cast<std::uint64_t*>(data)[index] = code; break;
    case 32: reinterpret_cast<std::uint32_t*>(data)[index] = static_cast<std::uint32_t>(code); break;
    case 16: reinterpret_cast<std::uint16_t*>(data)[index] = static_cast<std::uint16_t>(code); break;
    default: data[index * bits >> 3] = static_cast<std::uint8_t>(code);
  }
}

/// A thread takes both nibbles of a byte.
GEMMSMITH_DEVICE void copy_elements(const Conversion& job) {
  const Source& from = job.from;
  const Share share = share_of_thread(job);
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

template <bool kPacksNibbles>
GEMMSMITH_DEVICE void copy_chunks(const Conversion& job) {
  const Source& from = job.from;
  const Share share = share_of_thread(job);
  const std::int64_t first = share.index_in(from.lines) * from.bits >> 3;
  const std::int64_t stride = from.lines.line_stride() * from.bits >> 3;
  Run runs[kLinesPerWarp];
#pragma unroll
  for (int i = 0; i < kLinesPerWarp; ++i) {
    if (i < share.lines && share.elements > 0)
      runs[i] = Run(from, first + i * stride, share.elements * from.bits);
  }
  if constexpr (kPacksNibbles) {
    const std::int64_t in_panel = share.depth & (panel_elements(DType::e2m1) - 1);
    const std::int64_t panel = job.to.index(share.batch, share.line, share.depth - in_panel);
    store_chunks(job, share, panel + in_panel, 4,
                 [&](int i) { return shuffle_into_panel(job.to.type, runs[i].value()); });
  } else {
    store_chunks(job, share, share.index_in(job.to), from.bits, [&](int i) { return runs[i].value(); });
  }
}

/// Decoding takes longer than memory here, so the loop stays rolled.
GEMMSMITH_DEVICE void widen_chunks(const Conversion& job) {
  const Share share = share_of_thread(job);
#pragma unroll 1
  for (std::int64_t line = share.line; line < share.line + share.lines; ++line) {
    *reinterpret_cast<Chunk*>(job.out + 2 * job.to.index(share.batch, line, share.depth)) =
        load_widened<16>(job.from, job.to.type, share.batch, line, share.depth);
  }
}

template <DType kType>
GEMMSMITH_DEVICE void widen_bytes(const Conversion& job) {
  const Source& from = job.from;
  const Share share = share_of_thread(job);
  const std::int64_t first = share.index_in(from.lines);
  Run runs[kLinesPerWarp];
  Affine affines[kLinesPerWarp];
#pragma unroll
  for (int i = 0; i < kLinesPerWarp; ++i) {
    if (i >= share.lines || share.elements == 0) break;
    runs[i] = Run(from, first + i * from.lines.line_stride(), 8 * share.elements);
    if (from.scales.data != nullptr) affines[i] = load_affine(from, share.batch, share.line + i, share.depth);
  }
  store_chunks(job, share, share.index_in(job.to), 16,
               [&](int i) { return widen<16>(kType, job.to.type, runs[i].value().low, affines[i]); });
}

template <bool kPacked>
GEMMSMITH_DEVICE void widen_e2m1_words(const Conversion& job) {
  const Source& from = job.from;
  const Share share = share_of_thread(job);
  const std::int64_t first = share.index_in(from.lines);
  std::uint32_t words[kLinesPerWarp][4] = {};
  std::uint8_t scales[kLinesPerWarp] = {};
#pragma unroll
  for (int i = 0; i < kLinesPerWarp; ++i) {
    if (i >= share.lines || share.elements == 0) break;
    if constexpr (kPacked) {
      load_panel_lanes(from, first + i * panel_elements(DType::e2m1), words[i]);
    } else {
      words[i][0] = reinterpret_cast<const std::uint32_t*>(from.data)[(first + i * from.lines.ld) >> 3];
    }
    scales[i] = load_scale_code(from, share.batch, share.line + i, share.depth);
  }
  store_chunks(job, share, share.index_in(job.to), 16, [&](int i) {
    const std::uint32_t codes = kPacked ? plain_word(DType::e2m1, words[i], threadIdx.x % 4) : words[i][0];
    return widen<16>(DType::e2m1, job.to.type, codes, {decode_scale(from, scales[i])});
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
  if constexpr (kMethod == Method::chunks) copy_chunks<false>(job);
  if constexpr (kMethod == Method::packed_nibbles) copy_chunks<true>(job);
  if constexpr (kMethod == Method::widened) widen_chunks(job);
  if constexpr (kMethod == Method::widened_plain_e2m1) widen_e2m1_words<false>(job);
  if constexpr (kMethod == Method::widened_packed_e2m1) widen_e2m1_words<true>(job);
  if constexpr (kMethod == Method::widened_e4m3) widen_bytes<DType::e4m3>(job);
  if constexpr (kMethod == Method::widened_i8) widen_bytes<DType::i8>(job);
  if constexpr (kMethod == Method::transposed_8) transpose_square<std::uint8_t>(job);
  if constexpr (kMethod == Method::transposed_16) transpose_square<std::uint16_t>(job);
  if constexpr (kMethod == Method::transposed_32) transpose_square<std::uint32_t>(job);
  if constexpr (kMethod == Method::transposed_64) transpose_square<std::uint64_t>(job);
}

}  // namespace gemmsmith::cuda

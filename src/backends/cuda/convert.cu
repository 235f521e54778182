#include "backends/cuda/convert.hpp"
#include "backends/cuda/overlap.cuh"

namespace gemmsmith::cuda {
namespace {

using stages::ceil_div;

constexpr int kThreads = 256;

struct Place {
  std::int64_t batch;
  std::int64_t line;
  std::int64_t depth;
};

/// The output, cut into one tile for each block.
struct Target {
  std::uint8_t* data;
  Lines lines;
  int bits;
  std::int64_t padded_length;
  std::uint32_t tiles_along = 0;
  std::uint32_t tiles_across = 0;

  [[nodiscard]] GEMMSMITH_DEVICE Place corner(int tile_lines, int tile_length) const {
    const std::uint32_t strip = blockIdx.x / tiles_along;
    return {strip / tiles_across, std::int64_t{strip % tiles_across} * tile_lines,
            std::int64_t{blockIdx.x % tiles_along} * tile_length};
  }
  [[nodiscard]] GEMMSMITH_DEVICE bool holds(Place place) const {
    return place.line < lines.count && place.depth < padded_length;
  }
  [[nodiscard]] GEMMSMITH_DEVICE std::uint8_t* at(Place place) const {
    return data + (lines.index(place.batch, place.line, place.depth) * bits >> 3);
  }
  GEMMSMITH_DEVICE void store(Place place, Chunk chunk) const {
    *reinterpret_cast<Chunk*>(at(place)) = chunk;
  }
};

constexpr int kWarp = 32;
constexpr int kWarps = kThreads / kWarp;

/// A warp takes a line, and a thread `count` elements of it.
GEMMSMITH_DEVICE Place place_of_thread(const Target& to, int count) {
  const Place corner = to.corner(kWarps, kWarp * count);
  return {corner.batch, corner.line + threadIdx.x / kWarp, corner.depth + threadIdx.x % kWarp * count};
}

template <bool kWidens>
__global__ void __launch_bounds__(kThreads) copy_chunks(Source from, Target to, int count) {
  const Place place = place_of_thread(to, count);
  admit_next_and_await_previous();
  if (!to.holds(place)) return;
  to.store(place, kWidens ? load_widened<16>(from, to.lines.type, place.batch, place.line, place.depth)
                          : load_codes(from, place.batch, place.line, place.depth, count));
}

__global__ void __launch_bounds__(kThreads) copy_singly(Source from, Target to, int count) {
  const Place place = place_of_thread(to, count);
  admit_next_and_await_previous();
  if (!to.holds(place)) return;
  const std::uint64_t codes = load_codes(from, place.batch, place.line, place.depth, count).low;
  std::uint8_t* const out = to.at(place);
  for (int bit = 0; bit < count * to.bits; bit += 8) out[bit / 8] = static_cast<std::uint8_t>(codes >> bit);
}

/// A side of the square tile: at least 128 bytes, so that whole cache lines are read and written.
template <typename Code>
constexpr int kSquare = sizeof(Code) == 1 ? 128 : 64;

/// The lines of `from` are the depths of `to`.
template <typename Code>
__global__ void __launch_bounds__(kThreads, 5) transpose(Source from, Target to, int /*count*/) {
  constexpr int kCount = kChunkBytes / sizeof(Code);
  constexpr int kSide = kSquare<Code>;
  constexpr int kChunksPerRow = kSide / kCount;
  __shared__ Chunk tile[(kSide + 1) * kChunksPerRow];
  // Rows that neighbouring threads read are shifted by a chunk, which puts them in different banks.
  const auto row_of_tile = [&](int row) { return tile + row * kChunksPerRow + row / kCount; };

  // True of every caller, and saying so leaves the other ways of loading out of the code.
  from.lines.layout = Layout::k_major;
  from.runs_along_k = true;
  from.bits = 8 * sizeof(Code);

  const Place corner = to.corner(kSide, kSide);
  const int first_row = threadIdx.x / kChunksPerRow;
  const int chunk = threadIdx.x % kChunksPerRow;
  admit_next_and_await_previous();
#pragma unroll 1
  for (int row = first_row; row < kSide; row += kThreads / kChunksPerRow) {
    const std::int64_t depth = corner.depth + row;
    row_of_tile(row)[chunk] =
        depth < from.lines.count ? load_codes(from, corner.batch, depth, corner.line + chunk * kCount, kCount)
                                 : Chunk{};
  }
  __syncthreads();
#pragma unroll 1
  for (int line = first_row; line < kSide; line += kThreads / kChunksPerRow) {
    Chunk column{};
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      column.insert(i * 8 * sizeof(Code),
                    reinterpret_cast<const Code*>(row_of_tile(chunk * kCount + i))[line]);
    }
    const Place place{corner.batch, corner.line + line, corner.depth + chunk * kCount};
    if (to.holds(place)) to.store(place, column);
  }
}

using Kernel = void (*)(Source, Target, int);

/// `count` is the elements in one store.
void launch(Kernel kernel, const Source& from, const Lines& to, void* out, int count, int tile_lines,
            int tile_length, cudaStream_t stream) {
  const std::int64_t padded_length = stages::round_up<std::int64_t>(
      to.length, to.layout == Layout::packed ? panel_elements(to.type) : count);
  const auto along = ceil_div<std::int64_t>(padded_length, tile_length);
  const auto across = ceil_div<std::int64_t>(to.count, tile_lines);
  const Target target{static_cast<std::uint8_t*>(out),
                      to,
                      bits_of(to.type),
                      padded_length,
                      static_cast<std::uint32_t>(along),
                      static_cast<std::uint32_t>(across)};
  launch_overlapped(kernel, along * across * to.batches, kThreads, stream, from, target, count);
}

Source transposed(const Source& source) { return make_source(source.lines.transposed(), source.data); }

template <typename Code>
void launch_transpose(const Source& from, const Lines& to, void* out, cudaStream_t stream) {
  launch(transpose<Code>, transposed(from), to, out, kChunkBytes / sizeof(Code), kSquare<Code>, kSquare<Code>,
         stream);
}

}  // namespace

void copy_elements(const Source& from, const Lines& to, void* out, cudaStream_t stream) {
  const int count = from.bits < 8 ? 2 : 1;
  launch(copy_singly, from, to, out, count, kWarps, kWarp * count, stream);
}

void convert(const Source& from, const Lines& to, void* out, cudaStream_t stream) {
  if (to.layout == Layout::line_major && from.lines.layout != Layout::packed) {
    return convert(transposed(from), to.transposed(), out, stream);
  }
  const bool widens = from.lines.type != to.type;
  const bool shuffled = to.layout == Layout::packed && !panel_keeps_order(to.type);
  if (to.layout == Layout::line_major || shuffled || !to.strides_divide_by(kChunkBits)) {
    return copy_elements(from, to, out, stream);
  }
  if (from.lines.layout == Layout::line_major && !widens) {
    switch (from.bits) {
      case 8: return launch_transpose<std::uint8_t>(from, to, out, stream);
      case 16: return launch_transpose<std::uint16_t>(from, to, out, stream);
      case 32: return launch_transpose<std::uint32_t>(from, to, out, stream);
      default: return launch_transpose<std::uint64_t>(from, to, out, stream);
    }
  }
  const int count = kChunkBits / bits_of(to.type);
  launch(widens ? copy_chunks<true> : copy_chunks<false>, from, to, out, count, kWarps, kWarp * count,
         stream);
}

}  // namespace gemmsmith::cuda

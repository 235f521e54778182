// From memory through registers into LDS, 16 bytes at a time.
#pragma once

#include <bit>
#include <cstring>
#include <type_traits>

#include "backends/hip/kernels/block.hpp"

namespace gemmsmith::hip {

/// Where a chunk of a step lies in LDS. The swizzle spreads a fragment's rows over the banks.
constexpr int lds_slot(int row, int chunk) { return row * kStepChunks + (chunk ^ (row & (kStepChunks - 1))); }

/// These GPUs load 16 bytes from any address.
inline Chunk load_chunk(const std::uint8_t* from) {
  Chunk chunk;
  std::memcpy(&chunk, from, sizeof chunk);
  return chunk;
}

/// The first `bits` of a chunk, then zeros.
inline Chunk load_start_of_chunk(const std::uint8_t* from, int bits) {
  if (bits == 8 * kChunkBytes) return load_chunk(from);
  __uint128_t chunk = 0;
#pragma unroll 1
  for (int at = 0; at < bits; at += 8)
    chunk |= __uint128_t(from[at / 8] & (bits - at < 8 ? 0x0F : 0xFF)) << at;
  return std::bit_cast<Chunk>(chunk);
}

/// Read as e4m3_fnuz, the bits of an e4m3 stand for half its value. Only -0 and NaN need other codes.
inline Chunk halved_as_fnuz(Chunk codes) {
  constexpr std::uint32_t kSigns = 0x80808080;
  const Chunk magnitudes = codes & ~kSigns;
  const Chunk not_zero = (magnitudes + ~kSigns) & kSigns;
  const Chunk nan = (magnitudes + 0x01010101U) & kSigns;
  return (codes & not_zero) | nan | (magnitudes & ~(nan - (nan >> 7)));
}

/// Eight e2m1 times their scale, as bf16. None has more than two significant bits, so nothing is rounded.
inline Chunk widened(std::uint32_t codes, float scale) {
  const auto bits = [&](int i) {
    return stages::bits_from_float(stages::decode_e2m1(codes >> 4 * i & 15) * scale);
  };
  Chunk wide;
#pragma unroll
  for (int i = 0; i < 4; ++i) wide[i] = bits(2 * i) >> 16 | (bits(2 * i + 1) & 0xFFFF0000U);
  return wide;
}

/// One thread's part in loading `kRows` lines of `kBits` an element. A piece is 16 bytes of memory: of one
/// line, or of one depth if the input is stored across its lines. e2m1 becomes bf16 on the way.
template <int kRows, int kThreads, int kBits, bool kWantsFnuz>
class Loader {
 public:
  Loader(const Input& input, const TileLines& tile)
      : across_(!kWidens && input.lines.depth_stride != 1),
        halves_(kWantsFnuz && input.lines.type == DType::e4m3),
        step_bytes_(input.lines.panel_stride * kBits / 8),
        scale_step_(kStep / kPiece * input.scales.column_stride) {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn)
      origins_[turn] = origin(input, tile, place(thread_, turn, across_), 0);
  }

  /// The steps before this one can be fetched: all of their pieces lie inside the matrix.
  [[nodiscard]] std::uint32_t whole_steps(const TileLines& tile, std::int64_t k) const {
    return across_ && tile.inside < tile.span ? 0 : static_cast<std::uint32_t>(k / kStep);
  }

  /// Starts the loads of a step, which `store` waits for.
  void fetch(std::uint32_t step) {
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      pieces_[turn].codes = load_chunk(origins_[turn].codes + step * step_bytes_);
      if constexpr (kWidens) pieces_[turn].scale = origins_[turn].scale[step * scale_step_];
    }
  }

  void store(Chunk* lds) {
    const auto each = [this](const auto& visit) {
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) visit(pieces_[turn], turn);
    };
    if (halves_) each([](Piece& piece, int /*turn*/) { piece.codes = halved_as_fnuz(piece.codes); });
    if (across_) {
      const int thread = thread_index();
      each([&](const Piece& piece, int turn) { scatter(piece, place(thread, turn, true), lds); });
    } else {
      each([&](const Piece& piece, int turn) { put(piece, place(thread_, turn, false), lds); });
    }
  }

  /// Loads and stores any step. It reads no byte outside the matrix, and gives zeros past the end of K.
  void copy_edge(const Input& input, const TileLines& tile, std::int64_t k, std::uint32_t step,
                 Chunk* lds) const {
    const std::int64_t depth = std::int64_t{step} * kStep;
    const auto length = static_cast<int>(std::min<std::int64_t>(+kStep, k - depth));
#pragma unroll 1
    for (int turn = 0; turn < kTurns; ++turn) {
      const Place at = place(thread_index(), turn, across_);
      const int left = across_ && at.depth < length ? tile.left(at.row) : length - at.depth;
      const Origin from = origin(input, tile, at, depth);
      Piece piece{load_start_of_chunk(from.codes, std::min(left, +kPiece) * kBits)};
      if (kWidens && left > 0) piece.scale = *from.scale;
      if (halves_) piece.codes = halved_as_fnuz(piece.codes);
      across_ ? scatter(piece, at, lds) : put(piece, at, lds);
    }
  }

 private:
  static constexpr bool kWidens = kBits == 4;
  static constexpr int kStep = 8 * kStepBytes / (kWidens ? 16 : kBits);
  static constexpr int kPiece = 8 * kChunkBytes / kBits;
  static constexpr int kTurns = stages::ceil_div(kRows * kStep / kPiece, kThreads);

  struct Place {
    int row;
    int depth;
  };
  struct Origin {
    const std::uint8_t* codes;
    const std::uint8_t* scale;
  };
  struct Piece {
    Chunk codes;
    std::uint32_t scale;  ///< A piece of e2m1 is one mx block.
  };

  /// Neighbouring threads take neighbours in memory. Spare threads repeat a piece, which costs less than
  /// a branch.
  static Place place(int thread, int turn, bool across) {
    const int first = (thread + turn * kThreads) * kPiece % (kRows * kStep);
    return across ? Place{first % kRows, first / kRows} : Place{first / kStep, first % kStep};
  }

  static Origin origin(const Input& input, const TileLines& tile, Place at, std::int64_t first_depth) {
    const std::int64_t line = tile.line(at.row);
    const std::int64_t depth = first_depth + at.depth;
    Origin from{input.lines.data + (input.lines.index(tile.batch, line, depth) * kBits >> 3)};
    if constexpr (kWidens) {
      from.scale = static_cast<const std::uint8_t*>(input.scales.data) +
                   input.scales.index(tile.batch, line, depth / kPiece);
    }
    return from;
  }

  static void put(const Piece& piece, Place at, Chunk* lds) {
    if constexpr (kWidens) {
      const float scale = stages::decode_e8m0(piece.scale);
#pragma unroll
      for (int i = 0; i < 4; ++i) lds[lds_slot(at.row, at.depth / 8 + i)] = widened(piece.codes[i], scale);
    } else {
      lds[lds_slot(at.row, at.depth / kPiece)] = piece.codes;
    }
  }

  static void scatter(const Piece& piece, Place at, Chunk* lds) {
    using Code = std::conditional_t<kBits == 8, std::uint8_t, std::uint16_t>;
    constexpr int kCount = kChunkBytes / sizeof(Code);
    const auto codes = std::bit_cast<Vector<Code, kCount>>(piece.codes);
    Chunk* const rows = lds + at.row * kStepChunks;
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      reinterpret_cast<Code*>(rows + lds_slot(i, at.depth / kCount))[at.depth % kCount] = codes[i];
  }

  int thread_ = thread_index();
  bool across_;
  bool halves_;
  std::int64_t step_bytes_;
  std::int64_t scale_step_;
  Origin origins_[kTurns];
  Piece pieces_[kTurns];
};

}  // namespace gemmsmith::hip

// Conversion of blocks into panels of words.
#if defined(GEMMSMITH_CPU_PANELS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GEMMSMITH_CPU_PANELS_INL
#undef GEMMSMITH_CPU_PANELS_INL
#else
#define GEMMSMITH_CPU_PANELS_INL
#endif

#include "backends/cpu/simd/decode-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gemmsmith::cpu::HWY_NAMESPACE {

template <typename Decoder>
void read_along(const Block& block, const Words& by_line, std::int64_t ahead) {
  using Word = typename Decoder::Word;
  const Decoder decoder;
  const int depth = block.depth;
  const int scale_shift = block.scale_shift;
  for (int line = 0; line < block.lines; ++line) {
    const std::uint8_t* run = block.data + line * block.stride;
    const float* scales = block.scales + line * block.scale_stride;
    for (int byte = 0; byte < depth * Decoder::kBits / 8; byte += kCacheLine)
      prefetch_far(run + ahead + byte);
    Word* out = by_line.row<Word>(line);
    int k = 0;
    for (; k + kStep<Decoder> <= depth; k += kStep<Decoder>, out += kLanes<Word>) {
      hn::Store(load_along(decoder, run, k, scales, scale_shift), Tag<Word>(), out);
    }
    if (k < depth) hn::Store(load_end(decoder, block, line, k), Tag<Word>(), out);
  }
}

template <typename Decoder>
void read_across(const Block& block, const Words& by_depth, std::int64_t ahead) {
  using Word = typename Decoder::Word;
  static constexpr std::array<std::uint8_t, kStrip> kZeros{};
  const Decoder decoder;
  const int lines = block.lines;
  for (int k = 0; k < block.depth; k += Decoder::kWordDepth) {
    const std::uint8_t* run = block.data + k * block.stride;
    const std::uint8_t* next = k + 1 < block.depth ? run + block.stride : kZeros.data();
    const float* scales = block.scales + (k >> block.scale_shift) * block.scale_stride;
    for (int byte = 0; byte < kStrip * Decoder::kBits / 8; byte += kCacheLine) {
      prefetch_far(run + ahead + byte);
      if constexpr (Decoder::kWordDepth == 2) prefetch_far(next + ahead + byte);
    }
    Word* out = by_depth.row<Word>(k / Decoder::kWordDepth);
    int line = 0;
    for (; line + kLanes<Word> <= lines; line += kLanes<Word>) {
      hn::Store(load_across(decoder, run, next, line, scales), Tag<Word>(), out + line);
    }
    if (line < lines) {
      const Padded end(run, Decoder::kBits, line, lines - line);
      const Padded next_end(Decoder::kWordDepth == 2 ? next : run, Decoder::kBits, line, lines - line);
      hn::Store(load_across(decoder, end.bytes.data(), next_end.bytes.data(), 0, scales + line), Tag<Word>(),
                out + line);
    }
  }
}

/// Parting even from odd lanes rotates the bits of (vector, lane) by one, so log2(lanes) rounds swap the two.
template <typename Word>
HWY_INLINE void transpose_square([[maybe_unused]] std::array<Vec<Word>, kLanes<Word>>& square) {
#if HWY_TARGET != HWY_SCALAR
  constexpr int kHalf = kLanes<Word> / 2;
#pragma GCC unroll 4
  for (int round = 1; round < kLanes<Word>; round *= 2) {
    std::array<Vec<Word>, kLanes<Word>> parted;
#pragma GCC unroll 8
    for (int i = 0; i < kHalf; ++i) {
      parted[i] = hn::ConcatEven(Tag<Word>(), square[2 * i + 1], square[2 * i]);
      parted[i + kHalf] = hn::ConcatOdd(Tag<Word>(), square[2 * i + 1], square[2 * i]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes<Word>; ++i) square[i] = parted[i];
  }
#endif
}

template <typename Word>
void transpose(const Words& from, int rows, int columns, const Words& to) {
  const Words source = from;
  const Words target = to;
  for (int row = 0; row < rows; row += kLanes<Word>) {
    for (int column = 0; column < columns; column += kLanes<Word>) {
      std::array<Vec<Word>, kLanes<Word>> square;
#pragma GCC unroll 16
      for (int i = 0; i < kLanes<Word>; ++i)
        square[i] = hn::Load(Tag<Word>(), source.row<Word>(row + i) + column);
      transpose_square<Word>(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes<Word>; ++i)
        hn::Store(square[i], Tag<Word>(), target.row<Word>(column + i) + row);
    }
  }
}

}  // namespace gemmsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

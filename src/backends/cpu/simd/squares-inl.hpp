// Copying blocks of bf16 or INT8 into panels of squares.
#if defined(GEMMSMITH_CPU_SQUARES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GEMMSMITH_CPU_SQUARES_INL
#undef GEMMSMITH_CPU_SQUARES_INL
#else
#define GEMMSMITH_CPU_SQUARES_INL
#endif

#include "backends/cpu/simd/panels-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gemmsmith::cpu::HWY_NAMESPACE {

using SquareWord = std::uint32_t;
inline constexpr Tag<SquareWord> kSquareTag;

/// Stores words, and notes whether any holds a subnormal bf16. `Code` is an unsigned type as wide as an
/// element.
template <typename Code>
struct SquareWriter {
  Vec<SquareWord> marks;

  HWY_INLINE SquareWriter() : marks(hn::Zero(kSquareTag)) {}

  HWY_INLINE void store(Vec<SquareWord> words, SquareWord* out) {
    hn::Store(words, kSquareTag, out);
    if constexpr (sizeof(Code) == 2) {
      // The sums carry into the sign's place from the least subnormal on, and from the least normal on.
      const auto magnitudes = hn::And(words, hn::Set(kSquareTag, 0x7FFF7FFF));
      marks = hn::Or(marks, hn::Xor(hn::Add(magnitudes, hn::Set(kSquareTag, 0x7FFF7FFF)),
                                    hn::Add(magnitudes, hn::Set(kSquareTag, 0x7F807F80))));
    }
  }

  /// A row of a square, from one line.
  HWY_INLINE void copy(const std::uint8_t* run, SquareWord* out) {
    for (int i = 0; i < kGroup; i += kLanes<SquareWord>)
      store(hn::LoadU(kSquareTag, reinterpret_cast<const SquareWord*>(run) + i), out + i);
  }

  /// A row of a square, from as many runs across K as a word has elements.
  HWY_INLINE void interleave(const std::uint8_t* run, std::int64_t stride, SquareWord* out) {
#if HWY_TARGET == HWY_AVX3
    if constexpr (sizeof(Code) == 2) {
      // One permutation, which Highway lacks, takes half the operations of widening.
      const hn::Half<Tag<Code>> half;
      const auto both = hn::Combine(Tag<Code>(), hn::LoadU(half, reinterpret_cast<const Code*>(run + stride)),
                                    hn::LoadU(half, reinterpret_cast<const Code*>(run)));
      const auto lane = hn::Iota(kSquareTag, 0);
      const auto sources = hn::Or3(lane, hn::ShiftLeft<16>(lane), hn::Set(kSquareTag, kGroup << 16));
      return store(Vec<SquareWord>{_mm512_permutexvar_epi16(sources.raw, both.raw)}, out);
    }
#endif
    constexpr int kBits = 8 * sizeof(Code);
    for (int i = 0; i < kGroup; i += kLanes<SquareWord>) {
      const auto codes = [&](int k) HWY_ATTR {
        return hn::PromoteTo(kSquareTag, load_narrow<Code>(run + k * stride, i));
      };
      auto words = hn::Or(codes(0), hn::ShiftLeft<kBits>(codes(1)));
      if constexpr (kBits == 8)
        words = hn::Or3(words, hn::ShiftLeft<16>(codes(2)), hn::ShiftLeft<24>(codes(3)));
      store(words, out + i);
    }
  }

  [[nodiscard]] HWY_INLINE bool met_subnormal() const {
    const auto signs = hn::And(marks, hn::Set(kSquareTag, 0x80008000));
    return !hn::AllTrue(kSquareTag, hn::Eq(signs, hn::Zero(kSquareTag)));
  }
};

template <typename Code>
bool read_squares_along(const Block& shared_block, const Words& shared_panel, Prefetcher& shared_prefetcher) {
  // Copies, which the stores cannot alias.
  const Block block = shared_block;
  const Words panel = shared_panel;
  Prefetcher prefetcher = shared_prefetcher;
  const std::int64_t bytes = block.depth * std::int64_t{sizeof(Code)};
  SquareWriter<Code> writer;
  for (int line = 0; line < block.lines; ++line) {
    const std::uint8_t* run = block.data + line * block.stride;
    SquareWord* out = panel.row<SquareWord>(line / kGroup) + line % kGroup * kGroup;
    prefetcher.advance_lines(bytes / kCacheLine / 2);
    std::int64_t byte = 0;
#pragma GCC unroll 2
    for (; byte + kCacheLine <= bytes; byte += kCacheLine, out += kSquareWords) writer.copy(run + byte, out);
    if (byte < bytes) writer.copy(Padded(run + byte, 8, static_cast<int>(bytes - byte)).bytes.data(), out);
  }
  shared_prefetcher = prefetcher;
  return writer.met_subnormal();
}

template <typename Code>
bool read_squares_across(const Block& shared_block, const Words& shared_panel,
                         Prefetcher& shared_prefetcher) {
  constexpr int kWordDepth = sizeof(SquareWord) / sizeof(Code);
  constexpr int kDepth = kGroup * kWordDepth;
  const Block block = shared_block;
  const Words panel = shared_panel;
  Prefetcher prefetcher = shared_prefetcher;
  SquareWriter<Code> writer;
  for (int first = 0; first < block.depth; first += kDepth) {
    for (int line = 0; line < block.lines; line += kGroup) {
      const std::uint8_t* run = block.data + line / kGroup * block.group_stride + first * block.stride;
      std::int64_t stride = block.stride;
      // A ragged square is first filled up with zeros.
      std::array<std::array<Code, kGroup>, kDepth> padded;
      if (first + kDepth > block.depth || line + kGroup > block.lines) {
        padded = {};
        for (int k = 0; k < std::min(kDepth, block.depth - first); ++k)
          std::memcpy(padded[k].data(), run + k * stride,
                      std::min<int>(kGroup, block.lines - line) * sizeof(Code));
        run = reinterpret_cast<const std::uint8_t*>(padded.data());
        stride = sizeof padded[0];
      }
      prefetcher.advance_lines(kGroup / 2);
      SquareWord* const out = panel.row<SquareWord>(line / kGroup) + first / kDepth * kSquareWords;
#pragma GCC unroll 2
      for (int word = 0; word < kGroup; ++word, run += kWordDepth * stride)
        writer.interleave(run, stride, out + word * kGroup);
    }
  }
  shared_prefetcher = prefetcher;
  return writer.met_subnormal();
}

HWY_INLINE void turn_square(float* corner, std::int64_t stride) {
  constexpr int kSide = kBlockLanes<float>;
  constexpr int kAcross = kGroup / kLanes<float>;
  std::array<Vectors<float, kAcross>, kGroup> turned;
  for (int v = 0; v < kAcross; ++v) {
#pragma GCC unroll 4
    for (int column = 0; column < kGroup; column += kSide) {
      Vectors<float, kSide> blocks;
#pragma GCC unroll 4
      for (int i = 0; i < kSide; ++i)
        blocks[i] =
            load_blocks<Tag<float>>(corner + (v * kLanes<float> + i) * stride + column, kSide * stride);
      transpose_blocks<float>(blocks);
#pragma GCC unroll 4
      for (int i = 0; i < kSide; ++i) turned[column + i][v] = blocks[i];
    }
  }
#pragma GCC unroll 16
  for (int row = 0; row < kGroup; ++row) store_all(turned[row], corner + row * stride);
}

inline void turn_squares(const Words& shared_words, std::int64_t rows, std::int64_t columns) {
  const Words words = shared_words;
  for (std::int64_t row = 0; row < rows; row += kGroup) {
    for (std::int64_t column = 0; column < columns; column += kGroup)
      turn_square(words.row<float>(row) + column, words.stride);
  }
}

template <typename Code>
inline constexpr SquareKernels kSquareKernels{read_squares_along<Code>, read_squares_across<Code>};

}  // namespace gemmsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

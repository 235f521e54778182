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

/// The ragged end of a run, followed by zeros, so that it can be loaded whole.
struct Padded {
  std::array<std::uint8_t, kGroup * sizeof(double)> bytes{};

  Padded(const std::uint8_t* from, int bits, int count) {
    std::memcpy(bytes.data(), from, static_cast<std::size_t>(count * bits + 7) / 8);
  }
};

template <typename Word, std::size_t kCount>
HWY_INLINE void store_all(const std::array<Vec<Word>, kCount>& words, Word* out) {
#pragma GCC unroll 4
  for (std::size_t v = 0; v < kCount; ++v) hn::Store(words[v], Tag<Word>(), out + v * kLanes<Word>);
}

template <typename Decoder>
void read_along(const Block& shared_block, const Words& by_line) {
  using Word = typename Decoder::Word;
  const Decoder decoder;
  // A copy, which the stores cannot alias.
  const Block block = shared_block;
  for (int line = 0; line < block.lines; ++line) {
    const std::uint8_t* run = block.data + line * block.stride;
    const std::uint8_t* scales = scales_of<Decoder>(block, line);
    Word* out = by_line.row<Word>(line);
    std::int64_t k = 0;
#pragma GCC unroll 2
    for (; k + kStep<Decoder> <= block.depth; k += kStep<Decoder>, out += kLoadWords<Decoder>)
      store_all(decoder.load(run, k, scales + scale_offset<Decoder>(block, k)), out);
    if (k >= block.depth) continue;
    const auto count = static_cast<int>(block.depth - k);
    const Padded end(run + k * Decoder::kBits / 8, Decoder::kBits, count);
    store_all(decoder.load(end.bytes.data(), 0, scales + scale_offset<Decoder>(block, k)), out);
    // The last byte may hold a stray nibble, and zero times a scale need not be zero.
    std::fill(out + stages::ceil_div(count, Decoder::kWordDepth), out + kLoadWords<Decoder>, Word{});
  }
}

template <typename Decoder>
void read_across(const Block& shared_block, const Words& by_group) {
  using Word = typename Decoder::Word;
  static constexpr std::array<std::uint8_t, kGroup> kZeros{};
  // Several runs side by side keep more of the memory busy than one after the other.
  constexpr int kRuns = 8;
  const Decoder decoder;
  const Block block = shared_block;
  const Words panel = by_group;
  for (int first = 0; first < block.depth; first += kRuns) {
    for (int line = 0; line < block.lines; line += kGroup) {
      const std::uint8_t* scale = scales_of<Decoder>(block, line) + scale_offset<Decoder>(block, first);
      const std::uint8_t* run = block.data + line / kGroup * block.group_stride + first * block.stride;
      Word* out = panel.row<Word>(line / kGroup) + first / Decoder::kWordDepth * kGroup;
      const auto convert = [&](const std::uint8_t* from, const std::uint8_t* next) HWY_ATTR {
#pragma GCC unroll 4
        for (int i = 0; i < kGroup; i += kLoadWords<Decoder>)
          store_all(load_across(decoder, from, next, i, scale), out + i);
      };
      const int end = std::min(first + kRuns, block.depth);
      const int count = block.lines - line;
      for (int k = first; k < end;
           k += Decoder::kWordDepth, run += Decoder::kWordDepth * block.stride, out += kGroup) {
        const std::uint8_t* next =
            Decoder::kWordDepth == 2 && k + 1 < end ? run + block.stride : kZeros.data();
        if (count >= kGroup) {
          convert(run, next);
        } else {
          convert(Padded(run, Decoder::kBits, count).bytes.data(), Padded(next, 8, count).bytes.data());
        }
      }
    }
  }
}

/// Beside the product of a single token, one scale at a time would take a quarter as long again.
inline void decode_scales(const StoredScales& shared_scales, DecodedScale* out) {
  const auto [data, type, zero_points, first, stride, count, unit] = shared_scales;
  const Tag<std::uint32_t> words;
  const auto* bytes = static_cast<const std::uint8_t*>(data);
  std::int64_t i = 0;
  for (; stride == 1 && i + kLanes<float> <= count; i += kLanes<float>) {
    const auto scales = type == DType::bf16  ? load_bf16(bytes, first + i)
                        : type == DType::f16 ? load_f16(bytes, first + i)
                                             : Verbatim<float>::load(bytes, first + i, nullptr)[0];
    const auto zeros = zero_points != nullptr
                           ? hn::PromoteTo(words, load_narrow<std::uint8_t>(zero_points, first + i))
                           : hn::Set(words, kDefaultZeroPoint);
    hn::StoreInterleaved2(hn::BitCast(words, hn::Mul(scales, hn::Set(Tag<float>(), unit))),
                          hn::And(zeros, hn::Set(words, 15)), words,
                          reinterpret_cast<std::uint32_t*>(out + i));
  }
  for (; i < count; ++i) {
    const std::int64_t index = first + i * stride;
    out[i].scale = stages::load_float(data, type, index) * unit;
    out[i].zero_point = zero_points != nullptr ? zero_points[index] & 15 : kDefaultZeroPoint;
  }
}

/// Lanes in 16 bytes, within which shuffles are cheap.
template <typename Word>
inline constexpr int kBlockLanes = std::min<int>(kLanes<Word>, 16 / sizeof(Word));

/// A vector whose blocks of 16 bytes lie `stride` words apart.
template <typename Part, typename Word>
HWY_INLINE hn::Vec<Part> load_blocks(const Word* from, [[maybe_unused]] std::int64_t stride) {
#if GEMMSMITH_CPU_AVX
  constexpr std::int64_t kBlocks = hn::MaxLanes(Part()) / kBlockLanes<Word>;
  if constexpr (kBlocks > 1) {
    using Half = hn::Half<Part>;
    return hn::Combine(Part(), load_blocks<Half>(from + kBlocks / 2 * stride, stride),
                       load_blocks<Half>(from, stride));
  }
#endif
  return hn::LoadU(Part(), from);
}

/// Transposes each square of blocks. A round of interleaving rotates the bits of (vector, lane) by one.
template <typename Word>
HWY_INLINE void transpose_blocks([[maybe_unused]] Vectors<Word, kBlockLanes<Word>>& square) {
#if HWY_TARGET != HWY_SCALAR
  constexpr std::size_t kHalf = kBlockLanes<Word> / 2;
#pragma GCC unroll 2
  for (int round = 1; round < kBlockLanes<Word>; round *= 2) {
    const auto before = square;
#pragma GCC unroll 2
    for (std::size_t i = 0; i < kHalf; ++i) {
      square[2 * i] = hn::InterleaveLower(Tag<Word>(), before[i], before[i + kHalf]);
      square[2 * i + 1] = hn::InterleaveUpper(Tag<Word>(), before[i], before[i + kHalf]);
    }
  }
#endif
}

template <typename Word>
void transpose(const Words& from, int rows, int columns, const Words& to) {
  constexpr int kSide = kBlockLanes<Word>;
  const Words source = from;
  const Words target = to;
  for (int row = 0; row < rows; row += kLanes<Word>) {
    for (int column = 0; column < columns; column += kSide) {
      Vectors<Word, kSide> square;
#pragma GCC unroll 4
      for (int i = 0; i < kSide; ++i)
        square[i] = load_blocks<Tag<Word>>(source.row<Word>(row + i) + column, kSide * source.stride);
      transpose_blocks<Word>(square);
#pragma GCC unroll 4
      for (int i = 0; i < kSide; ++i) hn::Store(square[i], Tag<Word>(), target.row<Word>(column + i) + row);
    }
  }
}

}  // namespace gemmsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

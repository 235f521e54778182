// The two register tiles: outer products for B that lies across K, and dot products for B that lies along it.
#if defined(GEMMSMITH_CPU_PRODUCTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GEMMSMITH_CPU_PRODUCTS_INL
#undef GEMMSMITH_CPU_PRODUCTS_INL
#else
#define GEMMSMITH_CPU_PRODUCTS_INL
#endif

#include "backends/cpu/simd/decode-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gemmsmith::cpu::HWY_NAMESPACE {

template <typename Word, int kRows, int kVectors>
using RegisterTile = std::array<std::array<Vec<Word>, kVectors>, kRows>;

/// Every sum takes its products one by one in the order of K, and passes through memory unchanged. So its
/// bits depend neither on the tile, nor on the block sizes, nor on whether B comes from a panel.
template <typename Decoder, int kRows, bool kFromPanel>
void outer_products(const Block& b, const Pass& pass) {
  using Word = typename Decoder::Word;
  constexpr Tag<Word> kTag;
  constexpr int kVectors = tile_vectors(kIsa, kRows);
  constexpr int kWidth = kVectors * kLanes<Word>;
  constexpr int kBytes = kWidth * Decoder::kBits / 8;
  constexpr int kPanelLead = 8;
  const Decoder decoder;
  const std::int64_t stride = kFromPanel ? kStrip * sizeof(Word) : b.stride;
  const std::int64_t depth = b.depth;
  const Words sums = pass.sums;

  for (int column = 0; column < b.lines; column += kWidth) {
    RegisterTile<Word, kRows, kVectors> tile;
#pragma GCC unroll 12
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const Word* sum = sums.row<Word>(row) + column + v * kLanes<Word>;
        tile[row][v] = pass.first ? hn::Zero(kTag) : hn::Load(kTag, sum);
        if constexpr (kFromPanel) __builtin_prefetch(sum + kWidth, 0, 2);
      }
    }

    const int offset = column * Decoder::kBits / 8;
    const Word* a = pass.a.row<Word>(0);
    const std::uint8_t* run = b.data + offset;
    const auto* ahead = static_cast<const std::uint8_t*>(pass.ahead);
    for (std::int64_t k = 0; k < depth; k += Decoder::kWordDepth, run += Decoder::kWordDepth * stride, ++a) {
      if constexpr (kFromPanel) prefetch_far(ahead + k * kPanelPrefetchStep);
#pragma GCC unroll 4
      for (int byte = 0; byte < kBytes; byte += kCacheLine) {
        if constexpr (kFromPanel) {
          __builtin_prefetch(run + kPanelLead * stride + byte);
        } else if (kBytes >= kCacheLine || offset % kCacheLine == 0) {
          prefetch_far(ahead + (k >> pass.spread) * stride + offset + byte);
          if constexpr (Decoder::kWordDepth == 2)
            prefetch_far(ahead + ((k + 1) >> pass.spread) * stride + offset);
        }
      }

      const float* scales = b.scales + (k >> b.scale_shift) * kStrip + column;
      std::array<Vec<Word>, kVectors> weights;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        weights[v] = load_across(decoder, run, run + stride, v * kLanes<Word>, scales);
#pragma GCC unroll 12
      for (int row = 0; row < kRows; ++row) {
        const Vec<Word> token = hn::Set(kTag, a[row * kPanelStride]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) tile[row][v] = multiply_add(token, weights[v], tile[row][v]);
      }
    }

#pragma GCC unroll 12
    for (int row = 0; row < kRows; ++row) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        hn::Store(tile[row][v], kTag, sums.row<Word>(row) + column + v * kLanes<Word>);
      }
    }
  }
}

template <typename Word, int kRows>
HWY_INLINE void add_dot_step(const Words& a, std::int64_t word,
                             const std::array<Vec<Word>, kDotColumns>& weights,
                             RegisterTile<Word, kRows, kDotColumns>& tile) {
#pragma GCC unroll 12
  for (int row = 0; row < kRows; ++row) {
    const Vec<Word> tokens = hn::Load(Tag<Word>(), a.row<Word>(row) + word);
#pragma GCC unroll 4
    for (int j = 0; j < kDotColumns; ++j) tile[row][j] = multiply_add(tokens, weights[j], tile[row][j]);
  }
}

/// Each lane sums its own share of K, and the lanes are added at the end. Where the block has fewer than
/// kDotColumns lines, the last one stands in for the others.
template <typename Decoder, int kRows>
void dot_products(const Block& b, const Pass& pass) {
  using Word = typename Decoder::Word;
  constexpr Tag<Word> kTag;
  constexpr int kPerCacheLine = kCacheLine * 8 / Decoder::kBits;
  const Decoder decoder;
  const Words a = pass.a;
  const std::int64_t whole = b.depth - b.depth % kStep<Decoder>;

  // The ragged end comes first, while there is no tile to save across the calls.
  std::array<int, kDotColumns> lines;
  std::array<Vec<Word>, kDotColumns> weights;
  RegisterTile<Word, kRows, kDotColumns> tile;
#pragma GCC unroll 4
  for (int j = 0; j < kDotColumns; ++j) {
    lines[j] = j < b.lines ? j : b.lines - 1;
    weights[j] = whole < b.depth ? load_end(decoder, b, lines[j], static_cast<int>(whole)) : hn::Zero(kTag);
#pragma GCC unroll 12
    for (int row = 0; row < kRows; ++row) tile[row][j] = hn::Zero(kTag);
  }
  if (whole < b.depth) add_dot_step<Word, kRows>(a, whole / Decoder::kWordDepth, weights, tile);

  for (std::int64_t k = 0, word = 0; k < whole; k += kStep<Decoder>, word += kLanes<Word>) {
    if (k % kPerCacheLine == 0) {
      const auto* ahead =
          static_cast<const std::uint8_t*>(pass.ahead) + ((k * Decoder::kBits / 8) >> pass.spread);
#pragma GCC unroll 4
      for (int j = 0; j < kDotColumns; ++j) prefetch_far(ahead + j * b.stride);
    }
#pragma GCC unroll 4
    for (int j = 0; j < kDotColumns; ++j) {
      weights[j] = load_along(decoder, b.data + lines[j] * b.stride, k, b.scales + lines[j] * b.scale_stride,
                              b.scale_shift);
    }
    add_dot_step<Word, kRows>(a, word, weights, tile);
  }

#pragma GCC unroll 12
  for (int row = 0; row < kRows; ++row) {
    Word* sums = pass.sums.row<Word>(row);
#pragma GCC unroll 4
    for (int j = 0; j < kDotColumns; ++j) {
      // Added as vectors, whose integers wrap around.
      const auto before = pass.first ? hn::Zero(kTag) : hn::Set(kTag, sums[j]);
      sums[j] = hn::GetLane(hn::Add(before, hn::SumOfLanes(kTag, tile[row][j])));
    }
  }
}

}  // namespace gemmsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

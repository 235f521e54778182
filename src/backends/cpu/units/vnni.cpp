// The register tile of AVX-512's dot products: VNNI for INT8, and its counterpart for bf16.
#include <numeric>

#include "backends/cpu/squares.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace gemmsmith::cpu::squares {

#ifdef __x86_64__
// Highway's targets lack these instructions.
#define GEMMSMITH_VNNI __attribute__((target("avx512f,avx512vnni,avx512bf16")))
namespace {

/// So many sums hide the instructions' latency.
constexpr int kSums = 16;

/// Some lines of a square [lines, words], and the squares [words, lines] that they meet.
struct Tile {
  const std::int32_t* lines = nullptr;
  Words across;
  Words sums;
  std::int64_t next_sums = 0;  ///< Words from the sums of one square across to those of the next.
};

/// VNNI takes one factor as unsigned, so that one is raised by 128.
GEMMSMITH_VNNI __m512i raised(__m512i codes) { return _mm512_xor_si512(codes, _mm512_set1_epi8(INT8_MIN)); }

template <DType kType>
GEMMSMITH_VNNI __m512i add_products(__m512i sums, __m512i across, __m512i line) {
  if constexpr (kType == DType::i8) return _mm512_dpbusd_epi32(sums, across, line);
  return _mm512_castps_si512(_mm512_dpbf16_ps(_mm512_castsi512_ps(sums), __m512bh(across), __m512bh(line)));
}

/// What the raising adds to each sum of a line.
GEMMSMITH_VNNI __m512i excess_of(const std::int32_t* line, std::int64_t steps) {
  __m512i total = _mm512_setzero_si512();
  for (std::int64_t step = 0; step < steps; ++step)
    total = _mm512_dpbusd_epi32(total, raised(_mm512_setzero_si512()),
                                _mm512_load_si512(line + step * kSquareWords));
  std::array<std::uint32_t, kGroup> lanes;
  _mm512_storeu_si512(lanes.data(), total);
  return _mm512_set1_epi32(static_cast<int>(std::reduce(lanes.begin(), lanes.end())));
}

/// Each sum takes its words in the order of K and passes through memory unchanged, so its bits do not depend
/// on the block sizes.
template <DType kType, int kSquares>
GEMMSMITH_VNNI void multiply_tile(const Panels& panels, const Tile& tile) {
  __m512i sums[kSums];
#pragma GCC unroll 16
  for (int i = 0; i < kSums; ++i) {
    sums[i] = panels.first
                  ? _mm512_setzero_si512()
                  : _mm512_load_si512(tile.sums.row<float>(i / kSquares) + i % kSquares * tile.next_sums);
  }

  Prefetcher prefetcher = *panels.prefetcher;
  for (std::int64_t square = 0; square < panels.steps * kSquareWords; square += kSquareWords) {
    prefetcher.advance_lines(panels.prefetches);
#pragma GCC unroll 4
    for (int word = 0; word < kGroup; ++word) {
      __m512i across[kSquares];
#pragma GCC unroll 2
      for (int j = 0; j < kSquares; ++j) {
        across[j] = _mm512_load_si512(tile.across.row<float>(j) + square + word * kGroup);
        if constexpr (kType == DType::i8) across[j] = raised(across[j]);
      }
#pragma GCC unroll 16
      for (int i = 0; i < kSums; ++i) {
        const __m512i line = _mm512_set1_epi32(tile.lines[square + i / kSquares * kGroup + word]);
        sums[i] = add_products<kType>(sums[i], across[i % kSquares], line);
      }
    }
  }
  *panels.prefetcher = prefetcher;

#pragma GCC unroll 16
  for (int line = 0; line < kSums / kSquares; ++line) {
    const __m512i excess =
        kType == DType::i8 ? excess_of(tile.lines + line * kGroup, panels.steps) : _mm512_setzero_si512();
#pragma GCC unroll 2
    for (int j = 0; j < kSquares; ++j) {
      _mm512_store_si512(tile.sums.row<float>(line) + j * tile.next_sums,
                         _mm512_sub_epi32(sums[line * kSquares + j], excess));
    }
  }
}

template <DType kType>
void multiply(const Panels& panels) {
  const bool turned = panels.turned;
  for (std::int64_t token = 0; token < panels.token_groups; token += turned ? 2 : 1) {
    for (std::int64_t weight = 0; weight < panels.weight_groups; weight += turned ? 1 : 2) {
      const Words tokens = panels.tokens.from(token, 0);
      const Words weights = panels.weights.from(weight, 0);
      const bool has_two = turned ? token + 1 < panels.token_groups : weight + 1 < panels.weight_groups;
      for (std::int64_t line = 0; line < kGroup; line += has_two ? kSums / 2 : kSums) {
        const Tile tile{(turned ? weights : tokens).row<const std::int32_t>(0) + line * kGroup,
                        turned ? tokens : weights, panels.sums.from(token * kGroup + line, weight * kGroup),
                        turned ? kGroup * panels.sums.stride : kGroup};
        has_two ? multiply_tile<kType, 2>(panels, tile) : multiply_tile<kType, 1>(panels, tile);
      }
    }
  }
}

}  // namespace

constinit const Unit kVnni{.multiply_bf16 = multiply<DType::bf16>, .multiply_int8 = multiply<DType::i8>};
#else
constinit const Unit kVnni;
#endif

}  // namespace gemmsmith::cpu::squares

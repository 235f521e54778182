// The two register tiles: outer products for B that lies across K, and dot products for B that lies along it.
#if defined(GEMMSMITH_CPU_PRODUCTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GEMMSMITH_CPU_PRODUCTS_INL
#undef GEMMSMITH_CPU_PRODUCTS_INL
#else
#define GEMMSMITH_CPU_PRODUCTS_INL
#endif

#include "backends/cpu/simd/panels-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gemmsmith::cpu::HWY_NAMESPACE {

template <typename Word, int kRows, int kVectors>
using RegisterTile = std::array<Vectors<Word, kVectors>, kRows>;

/// Calls `body(i)` for each i below kCount, unrolled, so that arrays of vectors stay in registers.
template <int kCount, typename Body>
HWY_INLINE void unrolled(const Body& body) {
  static_assert(kCount <= 32);
#pragma GCC unroll 32
  for (int i = 0; i < kCount; ++i) body(i);
}

#undef GEMMSMITH_CPU_INLINE
#define GEMMSMITH_CPU_INLINE __attribute__((always_inline)) HWY_ATTR

/// Every sum takes its products one by one in the order of K, and passes through memory unchanged. So its
/// bits depend neither on the tile, nor on the block sizes, nor on whether B comes from a panel.
template <typename Decoder, int kRows, int kBurst>
HWY_NOINLINE void outer_tiles(const Block& b, const Pass& pass) {
  using Word = typename Decoder::Word;
  constexpr Tag<Word> kTag;
  constexpr int kVectors = outer_tile_vectors(kIsa, kRows);
  constexpr int kWidth = kVectors * kLanes<Word>;
  const Decoder decoder;
  const std::int64_t stride = b.stride;
  const std::int64_t a_stride = pass.a.stride;
  const std::int64_t group_stride = b.group_stride;
  const std::int64_t words = b.depth / Decoder::kWordDepth;
  const Words sums = pass.sums;
  Prefetcher prefetcher = *pass.prefetcher;
  std::int64_t prefetch_step = prefetcher.step_for(kBurst * kRows * kWidth * Decoder::kWordDepth);

  for (std::size_t column = 0; column < static_cast<std::size_t>(b.lines); column += kWidth) {
    const auto sums_at = [&](int row, int v)
                             GEMMSMITH_CPU_INLINE { return sums.row<Word>(row) + column + v * kLanes<Word>; };
    const bool last = kBurst > 1 && column + kWidth >= static_cast<std::size_t>(b.lines);
    RegisterTile<Word, kRows, kVectors> tile;
    unrolled<kRows>([&](int row) GEMMSMITH_CPU_INLINE {
      unrolled<kVectors>([&](int v) GEMMSMITH_CPU_INLINE {
        tile[row][v] = pass.first ? hn::Zero(kTag) : hn::Load(kTag, sums_at(row, v));
      });
      __builtin_prefetch(last ? sums.row<Word>(kRows + row) : sums_at(row, kVectors));
    });

    const Word* a = pass.a.row<Word>(0);
    const std::uint8_t* run = b.data + column / kGroup * group_stride + column % kGroup * Decoder::kBits / 8;
    const std::uint8_t* scales = scales_of<Decoder>(b, column);
    const auto step = [&](std::int64_t k) GEMMSMITH_CPU_INLINE {
      Vectors<Word, kVectors> weights;
      unrolled<kVectors / Decoder::kVectors>([&](int load) GEMMSMITH_CPU_INLINE {
        const int line = load * kLoadWords<Decoder>;
        const std::uint8_t* group = run + line / kGroup * group_stride;
        const auto loaded =
            load_across(decoder, group, group + stride, line % kGroup, scales + scale_offset<Decoder>(b, k));
        unrolled<Decoder::kVectors>(
            [&](int v) GEMMSMITH_CPU_INLINE { weights[load * Decoder::kVectors + v] = loaded[v]; });
      });
      unrolled<kRows>([&](int row) GEMMSMITH_CPU_INLINE {
        const Vec<Word> token = hn::Set(kTag, a[row * a_stride + k]);
        unrolled<kVectors>([&](int v) GEMMSMITH_CPU_INLINE {
          tile[row][v] = multiply_add(token, weights[v], tile[row][v]);
        });
      });
      run += Decoder::kWordDepth * stride;
    };

    // Unrolled further or by hand, these loops spill sums.
    if constexpr (kBurst > 1) {
      // Each tile of the pass fetches one of the next pass's rows.
      const Word* const next_row = pass.a.row<Word>(kRows + column / kWidth % kRows);
      for (std::int64_t k = 0; k < words; k += kBurst) {
        prefetcher.advance(prefetch_step);
        __builtin_prefetch(next_row + k, 0, 2);
#pragma GCC unroll 2
        for (int i = 0; i < kBurst; ++i) step(k + i);
      }
    } else {
#pragma GCC unroll 2
      for (std::int64_t k = 0; k < words; ++k) {
        prefetcher.advance(prefetch_step);
        step(k);
      }
    }

    unrolled<kRows>([&](int row) GEMMSMITH_CPU_INLINE {
      unrolled<kVectors>([&](int v) GEMMSMITH_CPU_INLINE { hn::Store(tile[row][v], kTag, sums_at(row, v)); });
    });
  }
  *pass.prefetcher = prefetcher;
}

/// Prefetches hold up the loads from L2, so a slow pace gets just one for each burst of steps.
template <typename Decoder, int kRows>
void outer_products(const Block& b, const Pass& pass) {
  using Word = typename Decoder::Word;
  if constexpr (std::is_same_v<Decoder, Verbatim<Word>>) {
    constexpr int kBurst = kCacheLine / sizeof(Word);
    constexpr int kProducts = kRows * outer_tile_vectors(kIsa, kRows) * kLanes<Word>;
    if (b.depth % kBurst == 0 && pass.prefetcher->step_for(kBurst * kProducts) < kCacheLine)
      return outer_tiles<Decoder, kRows, kBurst>(b, pass);
  }
  outer_tiles<Decoder, kRows, 1>(b, pass);
}

template <typename Part>
HWY_INLINE auto add_blocks(hn::Vec<Part> words) {
#if GEMMSMITH_CPU_AVX
  if constexpr (sizeof(words) > 16) {
    const hn::Half<Part> half;
    return add_blocks<hn::Half<Part>>(hn::Add(hn::LowerHalf(half, words), hn::UpperHalf(half, words)));
  } else
#endif
    return words;
}

/// The sum of each vector's lanes. Interleaving lets a few vectors share the additions.
template <typename Word, std::size_t kCount>
HWY_INLINE auto add_lanes(const std::array<Vec<Word>, kCount>& vectors) {
  constexpr int kSide = kBlockLanes<Word>;
  constexpr int kSquares = stages::ceil_div<int>(kCount, kSide);
  std::array<Word, kSquares * kSide> totals;
  unrolled<kSquares>([&](int index) GEMMSMITH_CPU_INLINE {
    Vectors<Word, kSide> square;
    unrolled<kSide>([&](int i) GEMMSMITH_CPU_INLINE {
      square[i] = vectors[std::min<std::size_t>(index * kSide + i, kCount - 1)];
    });
#if HWY_TARGET != HWY_SCALAR
    const auto merge = [&](int i, int j) GEMMSMITH_CPU_INLINE {
      square[i] = hn::Add(hn::InterleaveLower(Tag<Word>(), square[i], square[j]),
                          hn::InterleaveUpper(Tag<Word>(), square[i], square[j]));
    };
    if constexpr (kSide == 4) {
      merge(0, 2);
      merge(1, 3);
    }
    merge(0, 1);
#endif
    hn::StoreU(add_blocks<Tag<Word>>(square[0]), hn::CappedTag<Word, kSide>(), &totals[index * kSide]);
  });
  return totals;
}

/// Rows of sums. A lone row that takes several vectors at a time has one for each, to wait less.
template <typename Decoder, int kRows>
inline constexpr int kSumRows =
    kRows == 1 && Decoder::kVectors > 2 && !Decoder::kScalesSums ? Decoder::kVectors : kRows;

/// Adds the products of one column's step along K to `sums`, whose rows take turns where there are more of
/// them than tokens. If `kFirst`, the sums start from zero.
template <typename Decoder, int kRows, int kSums, bool kFirst, typename Load, typename Sum>
HWY_INLINE void add_column(const Load& load, const typename Decoder::Word*& tokens, std::int64_t token_stride,
                           const Sum& sum) {
  using Word = typename Decoder::Word;
  unrolled<Decoder::kLoadsPerStep>([&](int part) GEMMSMITH_CPU_INLINE {
    const auto weights = load(part);
    // Hides that the tokens are the same for each column: there are no registers to keep them in.
    if constexpr (kRows * Decoder::kLoadsPerStep > 1) asm("" : "+r"(tokens));
    unrolled<Decoder::kVectors>([&](int v) GEMMSMITH_CPU_INLINE {
      unrolled<kRows>([&](int row) GEMMSMITH_CPU_INLINE {
        const int vector = part * Decoder::kVectors + v;
        const auto token = hn::Load(Tag<Word>(), tokens + row * token_stride + vector * kLanes<Word>);
        const int turn = vector * kRows + row;
        Vec<Word>& own = sum(turn % kSums);
        own = kFirst && turn < kSums ? hn::Mul(token, weights[v]) : multiply_add(token, weights[v], own);
      });
    });
  });
}

/// Adds the products of one step along K to a tile, whose sums lie row after row.
template <typename Decoder, int kRows, std::size_t kColumns>
HWY_INLINE void add_dot_step(const Decoder& decoder, const Block& b,
                             const std::array<const std::uint8_t*, kColumns>& runs,
                             const std::array<const std::uint8_t*, kColumns>& scales, std::size_t step,
                             const typename Decoder::Word* tokens, std::int64_t token_stride,
                             Vectors<typename Decoder::Word, kSumRows<Decoder, kRows> * kColumns>& tile) {
  using Word = typename Decoder::Word;
  // Where a step is whole bytes and whole scales, addresses simply count up.
  constexpr int kBytes = kStep<Decoder> * Decoder::kBits / 8;
  constexpr int kScales = Decoder::kShiftsGroups ? 0 : kStep<Decoder> / Decoder::kScaleDepth;
  const std::size_t scale_at =
      kScales > 0 ? step * kScales * b.scale_depth_stride : scale_offset<Decoder>(b, step * kStep<Decoder>);
  const std::size_t next_scale = scale_offset<Decoder>(b, Decoder::kScaleDepth);
  const auto load = [&](int j, int part) GEMMSMITH_CPU_INLINE {
    const std::uint8_t* run = runs[j] + step * kBytes;
    // The hardware does not prefetch across pages. Shorter steps would spend too much on asking.
    if (kRows == 1 && part == 0 && kBytes >= 32) {
      if constexpr (kIsa.lanes == 16) __builtin_prefetch(run + 1024, 0, 2);
      if constexpr (Decoder::kLoadsPerStep > 1) __builtin_prefetch(run + (Decoder::kScalesSums ? 1024 : 512));
    }
    if constexpr (Decoder::kLoadsPerStep == 1) {
      return decoder.load(run, kBytes > 0 ? 0 : step, scales[j] + scale_at);
    } else {
      return decoder.load(run, scales[j] + scale_at, next_scale, part);
    }
  };
  if constexpr (Decoder::kVectors == 1) {
    Vectors<Word, kColumns> weights;
    unrolled<kColumns>([&](int j) GEMMSMITH_CPU_INLINE { weights[j] = load(j, 0)[0]; });
    unrolled<kRows>([&](int row) GEMMSMITH_CPU_INLINE {
      const Vec<Word> token = hn::Load(Tag<Word>(), tokens + row * token_stride);
      unrolled<kColumns>([&](int j) GEMMSMITH_CPU_INLINE {
        tile[row * kColumns + j] = multiply_add(token, weights[j], tile[row * kColumns + j]);
      });
    });
  } else {
    unrolled<kColumns>([&](int j) GEMMSMITH_CPU_INLINE {
      const auto column = [&](int part) GEMMSMITH_CPU_INLINE { return load(j, part); };
      const auto total = [&](int row) GEMMSMITH_CPU_INLINE -> Vec<Word>& { return tile[row * kColumns + j]; };
      if constexpr (Decoder::kScalesSums) {
        constexpr int kSums = kRows > 1 ? kRows : kStep<Decoder> / 32;
        Vectors<Word, kSums> sums;
        add_column<Decoder, kRows, kSums, true>(
            column, tokens, token_stride, [&](int i) GEMMSMITH_CPU_INLINE -> Vec<Word>& { return sums[i]; });
        const Vec<Word> factors = decoder.factors(scales[j] + scale_at, next_scale);
        if constexpr (kRows == 1 && kSums == 4) sums = {hn::Add(sums[0], sums[2]), hn::Add(sums[1], sums[3])};
        if constexpr (kRows == 1) sums[0] = hn::Add(sums[0], sums[1]);
        unrolled<kRows>(
            [&](int row) GEMMSMITH_CPU_INLINE { total(row) = multiply_add(sums[row], factors, total(row)); });
      } else {
        add_column<Decoder, kRows, kSumRows<Decoder, kRows>, false>(column, tokens, token_stride, total);
      }
    });
  }
}

/// Each lane sums its own share of K, and the lanes are added at the end. Each column of the tile goes
/// through its own share of the lines, so that it reads on in memory where the last line ended.
template <typename Decoder, int kRows>
void dot_products(const Block& b, const Pass& pass) {
  using Word = typename Decoder::Word;
  // Integer sums wrap around.
  using Total = std::conditional_t<std::is_integral_v<Word>, std::uint32_t, Word>;
  constexpr int kColumns = dot_tile_columns(kIsa, Decoder::kType, kRows);
  constexpr int kSums = kSumRows<Decoder, kRows> * kColumns;
  const Decoder decoder;
  const Words a = pass.a;
  const std::int64_t steps = b.depth / kStep<Decoder>;
  const int share = stages::ceil_div(b.lines, kColumns);
  Prefetcher prefetcher = *pass.prefetcher;
  std::int64_t prefetch_step = prefetcher.step_for(kRows * kColumns * kStep<Decoder>);

  for (int first = 0; first < share; ++first) {
    std::array<const std::uint8_t*, kColumns> runs;
    std::array<const std::uint8_t*, kColumns> scales;
    unrolled<kColumns>([&](int j) GEMMSMITH_CPU_INLINE {
      // Where the lines run out, the last one stands in.
      const int line = std::min(first + j * share, b.lines - 1);
      runs[j] = b.data + line * b.stride;
      scales[j] = scales_of<Decoder>(b, line);
    });
    Vectors<Word, kSums> tile;
    unrolled<kSums>([&](int i) GEMMSMITH_CPU_INLINE { tile[i] = hn::Zero(Tag<Word>()); });

    const Word* tokens = a.row<Word>(0);
    for (std::int64_t step = 0; step < steps; ++step, tokens += kStep<Decoder> / Decoder::kWordDepth) {
      // A lone row is nearly always the only pass, which the hardware prefetches for.
      if constexpr (kRows > 1) prefetcher.advance(prefetch_step);
      add_dot_step<Decoder, kRows>(decoder, b, runs, scales, step, tokens, a.stride, tile);
    }

    Vectors<Word, kRows * kColumns> merged;
    unrolled<kSums>([&](int i) GEMMSMITH_CPU_INLINE {
      auto& sum = merged[i % merged.size()];
      sum = i < kRows * kColumns ? tile[i] : hn::Add(sum, tile[i]);
    });
    const auto totals = add_lanes<Word>(merged);
    for (int j = 0, line = first; j < kColumns && line < b.lines; ++j, line += share) {
      unrolled<kRows>([&](int row) GEMMSMITH_CPU_INLINE {
        Total& sum = pass.sums.row<Total>(row)[line];
        sum = (pass.first ? 0 : sum) + static_cast<Total>(totals[row * kColumns + j]);
      });
    }
  }
  *pass.prefetcher = prefetcher;
}

}  // namespace gemmsmith::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

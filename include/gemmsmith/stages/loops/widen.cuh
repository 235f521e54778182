// The main loop for packed MXFP4 weights. Hopper has no FP4 arithmetic, so they become bf16 in registers,
// which wgmma can take as its rows. The packing gives each lane its part of a line's panel in 16 bytes, one
// word for each block of 32.
#pragma once

#include "gemmsmith/stages/loops/panel.cuh"
#include "gemmsmith/stages/ptx/convert.cuh"

namespace gemmsmith::stages {

/// wgmma's rows for 64 along K. Values start out 2^126 too small. `SmallScales` are below 2, as those of real
/// weights are, and have room for that factor in their exponent, which saves a multiplication.
template <bool SmallScales>
class Fragments {
 public:
  /// `Half` of a panel, for a lane's upper line and for the one 8 below.
  template <int Half>
  GEMMSMITH_DEVICE void fill(const uint4 (&codes)[2], const std::uint32_t (&scale_codes)[2]) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const std::uint32_t scales =
          widen_scales(__byte_perm(scale_codes[row], 0, Half == 0 ? 0x4140 : 0x4342));
      const uint4& four = codes[row];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        words_[i / 2][i % 2 * 2 + row] = widen_pair(Half == 0 ? four.x : four.z, i, ptx::low_twice(scales));
        words_[2 + i / 2][i % 2 * 2 + row] =
            widen_pair(Half == 0 ? four.y : four.w, i, ptx::high_twice(scales));
      }
    }
  }

  template <int Count>
  GEMMSMITH_DEVICE void multiply(float (&slab)[Count], ptx::Descriptor columns) {
    ptx::pin(words_);
    ptx::wgmma_begin();
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      ptx::Wgmma<2 * Count>::template run<ptx::RegisterOp<ptx::Bf16>>(slab, words_[k], columns + 32 * k, 1);
    }
    ptx::wgmma_commit();
  }

 private:
  static constexpr std::uint32_t kExponentUnit = 0x00800080;

  /// From two e8m0 codes, 16 bits apart.
  GEMMSMITH_DEVICE static std::uint32_t widen_scales(std::uint32_t codes) {
    if (SmallScales) return codes * 128 + 126 * kExponentUnit;
    // Code 0 is a subnormal, and code 255 must be NaN, not infinity.
    const std::uint32_t scales = ptx::max_bf16x2(codes * 128, kExponentUnit / 2);
    return ptx::fma_bf16x2(scales, 0, scales);
  }

  /// From nibbles i and i + 4. Each is written twice, so that its sign lands on bf16's and its other bits on
  /// the edge between exponent and fraction.
  GEMMSMITH_DEVICE static std::uint32_t widen_pair(std::uint32_t codes, int i, std::uint32_t scale) {
    const std::uint32_t bytes = codes >> (i / 2 * 8);
    const std::uint32_t twice = i % 2 == 0 ? (bytes & 0x000F000F) * 0x1040 : (bytes & 0x00F000F0) * 0x0104;
    const std::uint32_t tiny = twice & 0x81C081C0;
    return ptx::multiply_bf16x2(SmallScales ? tiny : ptx::multiply_bf16x2(tiny, (127 + 126) * kExponentUnit),
                                scale);
  }

  std::uint32_t words_[4][4];
};

/// Every warp looks at all of its scales, since a warpgroup must not diverge.
template <Tile T>
GEMMSMITH_DEVICE bool scales_are_small(const Block<T>& block, const RingReader<T>& ring) {
  constexpr int kWords = T.n / 32;
  struct alignas(4 * kWords) Share {
    std::uint32_t words[kWords];
  };
  const Share share = block.template pointer<const Share>(block.scales_of(ring.place()))[block.lane];
  std::uint32_t any = 0;
#pragma unroll
  for (const std::uint32_t word : share.words) any |= word;
  return __all_sync(~0U, (any & 0x80808080) == 0);
}

/// Starts the current panel's products. One set of fragments is filled while the matrix unit reads the other.
/// `previous` is the stage to release once the panel before this one is done.
template <bool SmallScales, Tile T>
GEMMSMITH_DEVICE void widen_panel(const Block<T>& block, const RingReader<T>& ring, Sums<T>& sums,
                                  std::uint32_t previous) {
  constexpr int kLineQuads = T.weight_line_bytes() / 16;
  const uint4* all_codes = block.template pointer<const uint4>(block.weights_of(0)) + block.lane % 4;
  const auto* all_scales = block.template pointer<const std::uint32_t>(block.scales_of(0));
  Fragments<SmallScales> first;
  Fragments<SmallScales> second;
#pragma unroll
  for (int slab = 0; slab < Sums<T>::kSlabs; ++slab) {
    const std::uint32_t line = ring.place() * T.n + block.first_row(slab) + block.lane / 4;
    const uint4 codes[] = {all_codes[line * kLineQuads], all_codes[(line + 8) * kLineQuads]};
    const std::uint32_t scales[] = {all_scales[line], all_scales[line + 8]};
    ptx::wgmma_wait<1>();
    first.template fill<0>(codes, scales);
    first.multiply(sums.slabs[slab], ring.columns());
    ptx::wgmma_wait<1>();
    if (slab == 0) ring.release(previous);
    second.template fill<1>(codes, scales);
    second.multiply(sums.slabs[slab], ring.columns() + T.m * kPanelBytes);
  }
}

/// With few tokens the conversion is the limit, so its short form is worth a branch and an empty matrix unit
/// after each panel. With many, the matrix unit is the limit.
template <Tile T>
GEMMSMITH_DEVICE void widen(const Block<T>& block, RingReader<T>& ring, std::uint32_t panels, Sums<T>& sums) {
  std::uint32_t previous = ring.kNowhere;
  sums.clear();
  ptx::pin(sums.slabs);
#pragma unroll 1
  do {
    ring.wait();
    if constexpr (T.m >= 64) {
      widen_panel<false>(block, ring, sums, previous);
      previous = ring.ending_stage();
    } else {
      if (scales_are_small(block, ring)) {
        widen_panel<true>(block, ring, sums, ring.kNowhere);
        ptx::wgmma_wait<0>();
      } else {
        widen_panel<false>(block, ring, sums, ring.kNowhere);
        ptx::wgmma_wait<0>();
      }
      ring.release(ring.ending_stage());
    }
    ring.advance();
  } while (--panels != 0);
  ptx::wgmma_wait<0>();
  ptx::pin(sums.slabs);
  ring.release(previous);
}

}  // namespace gemmsmith::stages

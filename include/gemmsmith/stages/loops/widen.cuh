// The main loop for packed MXFP4 weights. Hopper has no FP4 arithmetic, so they become bf16 in registers,
// which wgmma can take as its rows. The packing gives each lane its part of a line's panel in 16 bytes, one
// word for each block of 32.
#pragma once

#include "gemmsmith/stages/loops/panel.cuh"
#include "gemmsmith/stages/ptx/convert.cuh"

namespace gemmsmith::stages {

/// Two of a word's four e8m0 codes, as bf16.
template <int Pair>
GEMMSMITH_DEVICE std::uint32_t widen_scales(std::uint32_t codes) {
  constexpr std::uint32_t kLeast = 0x00400040;  // Code 0 is 2^-127, a subnormal.
  const std::uint32_t scales =
      ptx::max_bf16x2(__byte_perm(codes, 0, Pair == 0 ? 0x4140 : 0x4342) << 7, kLeast);
  return ptx::fma_bf16x2(scales, 0, scales);  // Code 255 has become infinity, and must be NaN.
}

/// Nibbles i and i + 4 of `codes` become `out[i]`, times `scale`. A nibble is written twice, so that its sign
/// lands on bf16's and its other bits on the edge between exponent and fraction. That is its value over
/// 2^126.
GEMMSMITH_DEVICE void widen_block(std::uint32_t codes, std::uint32_t scale, std::uint32_t (&out)[4]) {
  constexpr std::uint32_t kTwoTo126 = 0x7E807E80;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const std::uint32_t bytes = codes >> (i / 2 * 8);
    const std::uint32_t twice = i % 2 == 0 ? (bytes & 0x000F000F) * 0x1040 : (bytes & 0x00F000F0) * 0x0104;
    out[i] = ptx::multiply_bf16x2(ptx::multiply_bf16x2(twice & 0x81C081C0, kTwoTo126), scale);
  }
}

/// wgmma's rows for 64 along K. One set is filled while the matrix unit reads the other.
struct Fragments {
  std::uint32_t words[4][4];

  /// `row` is 0 for the lane's upper line and 1 for the one 8 below.
  template <int Half>
  GEMMSMITH_DEVICE void fill(int row, uint4 codes, std::uint32_t scale_codes) {
    const std::uint32_t scales = widen_scales<Half>(scale_codes);
    const std::uint32_t blocks[] = {codes.x, codes.y, codes.z, codes.w};
#pragma unroll
    for (int block = 0; block < 2; ++block) {
      std::uint32_t out[4];
      widen_block(blocks[2 * Half + block], block == 0 ? ptx::low_twice(scales) : ptx::high_twice(scales),
                  out);
#pragma unroll
      for (int i = 0; i < 4; ++i) words[2 * block + i / 2][i % 2 * 2 + row] = out[i];
    }
  }

  template <int Count>
  GEMMSMITH_DEVICE void multiply(float (&slab)[Count], ptx::Descriptor columns, int keep) {
    ptx::pin(words);
    ptx::wgmma_begin();
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      ptx::Wgmma<2 * Count>::template run<ptx::RegisterOp<ptx::Bf16>>(slab, words[k], columns + 32 * k,
                                                                      k > 0 ? 1 : keep);
    }
    ptx::wgmma_commit();
  }
};

template <Tile T>
GEMMSMITH_DEVICE void widen(const Block<T>& block, RingReader<T>& ring, std::uint32_t steps, Sums<T>& sums) {
  constexpr int kLineQuads = T.weight_line_bytes() / 16;
  constexpr int kSlabLines = 64 * T.warpgroups;
  constexpr std::uint32_t kTokenBytes = T.m * kPanelBytes;
  const std::uint32_t line = block.first_row(0) + block.lane / 4;
  Fragments first;
  Fragments second;
  std::uint32_t previous = 0;
  std::uint32_t step = 0;
#pragma unroll 1
  do {
    ptx::Descriptor columns = ring.columns();
    const uint4* codes = block.template pointer<const uint4>(block.weights_of(ring.stage())) +
                         line * kLineQuads + block.lane % 4;
    const std::uint32_t* scales =
        block.template pointer<const std::uint32_t>(block.scales_of(ring.stage(), 0)) + line;
    ring.wait();
    int panel = 0;
#pragma unroll 1
    do {
#pragma unroll
      for (int slab = 0; slab < Sums<T>::kSlabs; ++slab) {
        const uint4 upper = codes[slab * kSlabLines * kLineQuads];
        const uint4 lower = codes[(slab * kSlabLines + 8) * kLineQuads];
        const std::uint32_t upper_scales = scales[slab * kSlabLines];
        const std::uint32_t lower_scales = scales[slab * kSlabLines + 8];
        ptx::wgmma_wait<1>();
        first.fill<0>(0, upper, upper_scales);
        first.fill<0>(1, lower, lower_scales);
        first.multiply(sums.slabs[slab], columns, step | panel);
        ptx::wgmma_wait<1>();
        if (slab == 0 && panel == 0 && step > 0) ring.release(previous);
        second.fill<1>(0, upper, upper_scales);
        second.fill<1>(1, lower, lower_scales);
        second.multiply(sums.slabs[slab], columns + kTokenBytes, 1);
      }
      codes += T.n * kLineQuads;
      scales += T.n;
      columns = columns + 2 * kTokenBytes;
    } while (++panel < block.params.tuning.panels);
    previous = ring.stage();
    ring.advance();
  } while (++step < steps);
  ptx::wgmma_wait<0>();
  ptx::pin(sums.slabs);
  ring.release(previous);
}

}  // namespace gemmsmith::stages

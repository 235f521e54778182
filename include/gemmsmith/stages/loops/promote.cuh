// The FP8 main loop. The matrix unit truncates FP8 sums to about 14 bits, so each panel's go into FP32
// totals.
#pragma once

#include "gemmsmith/stages/loops/panel.cuh"

namespace gemmsmith::stages {

/// The factors of one slab's products in one panel: a token's scale times a granule's.
template <Tile T>
struct Factors {
  static constexpr int kGranule = T.scale_granule();
  static constexpr int kCount = T.swapped ? T.m / 4 : 2 * T.n / kGranule;
  float values[kCount];

  [[nodiscard]] GEMMSMITH_DEVICE float of(int i) const {
    return values[T.swapped ? i / 4 * 2 + i % 2 : column_of_element(i) / kGranule * 2 + i / 2 % 2];
  }

  GEMMSMITH_DEVICE void read(const Block<T>& block, const float* scales, int slab) {
    const std::uint32_t row = block.first_row(slab) + block.lane / 4;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      values[i] = T.swapped ? scales[i / 2 * 8 + 2 * (block.lane % 4) + i % 2] * scales[T.m + row / kGranule]
                            : scales[row + i % 2 * 8] * scales[T.m + i / 2];
    }
  }
};

/// While one warpgroup adds, another multiplies.
template <class Op, Tile T>
GEMMSMITH_DEVICE void promote(const Block<T>& block, RingReader<T>& ring, std::uint32_t steps,
                              Sums<T>& sums) {
  constexpr int kSlabs = Sums<T>::kSlabs;
  const bool scaled = block.params.scale_blocks != 0;
  const int panels = block.params.tuning.panels;
  float products[Sums<T>::kPerSlab];
  Factors<T> factors;
#pragma unroll
  for (float& factor : factors.values) factor = 1;
  sums.clear();
#pragma unroll 1
  do {
    ptx::Descriptor rows = ring.rows();
    ptx::Descriptor columns = ring.columns();
    ring.wait();
    int panel = 0;
#pragma unroll 1
    do {
      const auto* scales = block.template pointer<const float>(block.scales_of(ring.stage(), panel));
      ++panel;
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) {
        ptx::pin(products);
        ptx::wgmma_begin();
        multiply<Op>(products, rows + slab * kSlabBytes<T>, columns, 0);
        ptx::wgmma_commit();
        if (scaled) factors.read(block, scales, slab);
        ptx::pin(factors.values);
        ptx::wgmma_wait<0>();
        ptx::pin(products);
        if (slab == kSlabs - 1 && panel == panels) ring.release(ring.stage());
#pragma unroll
        for (int i = 0; i < Sums<T>::kPerSlab; ++i) {
          sums.slabs[slab][i] = fmaf(products[i], factors.of(i), sums.slabs[slab][i]);
        }
      }
      rows = rows + T.rows() * kPanelBytes;
      columns = columns + T.columns() * kPanelBytes;
    } while (panel < panels);
    ring.advance();
  } while (--steps != 0);
}

}  // namespace gemmsmith::stages

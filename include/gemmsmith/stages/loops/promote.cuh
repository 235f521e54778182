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

/// One slab's products in one panel, from the matrix unit to the totals.
template <class Op, Tile T>
class Products {
 public:
  GEMMSMITH_DEVICE Products() {
#pragma unroll
    for (float& factor : factors_.values) factor = 1;
  }

  GEMMSMITH_DEVICE void start(const Block<T>& block, RingReader<T>& ring, int slab = 0) {
    if (slab == 0) ring.wait();
    ptx::pin(values_);
    ptx::wgmma_begin();
    multiply<Op>(values_, ring.rows() + slab * kSlabBytes<T>, ring.columns(), 0);
    ptx::wgmma_commit();
    if (block.params.scale_blocks != 0) {
      factors_.read(block, block.template pointer<const float>(block.scales_of(ring.place())), slab);
    }
    ptx::pin(factors_.values);
    const bool last = slab == Sums<T>::kSlabs - 1;
    ending_ = last ? ring.ending_stage() : ring.kNowhere;
    if (last) ring.advance();
  }

  /// `Later` others have been started since.
  template <int Later>
  GEMMSMITH_DEVICE void finish(const RingReader<T>& ring, Sums<T>& sums, int slab = 0) {
    ptx::wgmma_wait<Later>();
    ptx::pin(values_);
    ring.release(ending_);
#pragma unroll
    for (int i = 0; i < Sums<T>::kPerSlab; ++i)
      sums.slabs[slab][i] = fmaf(values_[i], factors_.of(i), sums.slabs[slab][i]);
    ptx::pin(sums.slabs[slab]);
  }

 private:
  float values_[Sums<T>::kPerSlab];
  Factors<T> factors_;
  std::uint32_t ending_;
};

/// While one warpgroup adds, another multiplies; where registers allow, each also has a panel of its own in
/// flight.
template <class Op, Tile T>
GEMMSMITH_DEVICE void promote(const Block<T>& block, RingReader<T>& ring, std::uint32_t panels,
                              Sums<T>& sums) {
  Products<Op, T> even;
  sums.clear();
  if constexpr (T.promotes_in_turns()) {
    // Runs of four, since ptxas serialises a loop that leaves products in flight from one pass to the next.
    Products<Op, T> odd;
#pragma unroll 1
    for (; panels >= 4; panels -= 4) {
      even.start(block, ring);
      odd.start(block, ring);
      even.template finish<1>(ring, sums);
      even.start(block, ring);
      odd.template finish<1>(ring, sums);
      odd.start(block, ring);
      even.template finish<1>(ring, sums);
      odd.template finish<0>(ring, sums);
    }
  }
#pragma unroll 1
  for (; panels != 0; --panels) {
#pragma unroll
    for (int slab = 0; slab < Sums<T>::kSlabs; ++slab) {
      even.start(block, ring, slab);
      even.template finish<0>(ring, sums, slab);
    }
  }
}

}  // namespace gemmsmith::stages

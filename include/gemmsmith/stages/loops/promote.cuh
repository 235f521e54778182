// The FP8 main loop. The matrix unit truncates FP8 sums to about 14 bits, so each panel's go into FP32
// totals.
#pragma once

#include "gemmsmith/stages/loops/panel.cuh"
#include "gemmsmith/stages/ptx/convert.cuh"

namespace gemmsmith::stages {

/// The block scales of a thread's part of one slab in one panel.
template <Tile T>
class PanelScales {
 public:
  GEMMSMITH_DEVICE void read(const Block<T>& block, std::uint32_t panel, int slab) {
    const float* scales = block.template pointer<const float>(block.scales_of(panel));
    const std::uint32_t row = block.first_row(slab) + block.lane / 4;
#pragma unroll
    for (int i = 0; i < kTokens; ++i)
      tokens_[i] = scales[T.swapped ? i / 2 * 8 + 2 * (block.lane % 4) + i % 2 : row + 8 * i];
#pragma unroll
    for (int i = 0; i < kGranules; ++i) granules_[i] = scales[T.m + (T.swapped ? row / kGranule : i)];
  }

  /// Shared memory answers slowly while wgmma reads it. Making the scales depend on a finished product stops
  /// ptxas from multiplying them sooner, and stalling there. `nothing` is 0, which it must not know.
  GEMMSMITH_DEVICE void hold_until(float product, std::uint32_t nothing) {
#pragma unroll
    for (int i = 0; i < (T.swapped ? kGranules : kTokens); ++i) {
      float& scale = T.swapped ? granules_[i] : tokens_[i];
      scale = __uint_as_float(__float_as_uint(scale) | (ptx::bits_of_sum(product) & nothing));
    }
  }

  [[nodiscard]] GEMMSMITH_DEVICE float of(int i) const {
    return T.swapped ? tokens_[i / 4 * 2 + i % 2] * granules_[0]
                     : tokens_[i / 2 % 2] * granules_[column_of_element(i) / kGranule];
  }

 private:
  static constexpr int kGranule = T.scale_granule();
  static constexpr int kTokens = T.swapped ? T.m / 4 : 2;
  static constexpr int kGranules = T.swapped ? 1 : T.n / kGranule;

  float tokens_[kTokens];
  float granules_[kGranules];
};

/// One slab's products in one panel, on their way from the matrix unit to the totals.
template <class Op, bool Scaled, Tile T>
class Products {
 public:
  GEMMSMITH_DEVICE void start(const Block<T>& block, RingReader<T>& ring, int slab = 0) {
    if (slab == 0) ring.wait();
    ptx::pin(values_);
    ptx::wgmma_begin();
    multiply<Op>(values_, ring.rows() + slab * kSlabBytes<T>, ring.columns(), 0);
    ptx::wgmma_commit();
    if (Scaled) scales_.read(block, ring.place(), slab);
    const bool last = slab == Sums<T>::kSlabs - 1;
    ending_ = last ? ring.ending_stage() : ring.kNowhere;
    if (last) ring.advance();
  }

  /// `Later` others have been started since. wgmma leaves little of the register file's bandwidth, so without
  /// scales an addition is a third faster than a multiply-add by 1.
  template <int Later>
  GEMMSMITH_DEVICE void finish(const RingReader<T>& ring, Sums<T>& sums, int slab = 0) {
    ptx::wgmma_wait<Later>();
    ptx::pin(values_);
    if (Scaled) scales_.hold_until(values_[0], ring.place() >> 16);
    ring.release(ending_);
    // Row by row, so that a factor stays in the operand cache from one instruction to the next.
#pragma unroll
    for (int n = 0; n < Sums<T>::kPerSlab; ++n) {
      constexpr int kPerRow = Sums<T>::kPerSlab / 2;
      const int i = T.swapped ? n : n % kPerRow / 2 * 4 + n / kPerRow * 2 + n % 2;
      float& sum = sums.slabs[slab][i];
      sum = Scaled ? fmaf(values_[i], scales_.of(i), sum) : sum + values_[i];
    }
    ptx::pin(sums.slabs[slab]);
  }

 private:
  float values_[Sums<T>::kPerSlab];
  PanelScales<T> scales_;
  std::uint32_t ending_;
};

/// While one warpgroup adds, another multiplies; where registers allow, each also has a panel of its own in
/// flight. Only the usual types get that longer code.
template <class Op, bool Scaled, Tile T>
GEMMSMITH_DEVICE void promote(const Block<T>& block, RingReader<T>& ring, std::uint32_t panels,
                              Sums<T>& sums) {
  Products<Op, Scaled, T> even;
  if constexpr (T.promotes_in_turns() && std::is_same_v<Op, ptx::Fp8Op<4, 4>>) {
    // Runs of four, since ptxas serialises a loop that leaves products in flight from one pass to the next.
    Products<Op, Scaled, T> odd;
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

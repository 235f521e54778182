// The main loop for INT4 weights and E4M3 tokens. The weights become E4M3 exactly, and their scales apply as
// each panel's products go into the FP32 totals.
#pragma once

#include <algorithm>

#include "gemmsmith/stages/sm90/loop.cuh"
#include "gemmsmith/stages/sm90/scale_words.cuh"

namespace gemmsmith::stages {

/// A lane's part of one slab of one panel. The packing suits 16-bit fragments, which hold pairs along K where
/// these hold fours. So two lanes read the same two lanes' words, and take one nibble of each byte.
class Fp8Fragments {
 public:
  template <Tile T>
  GEMMSMITH_DEVICE Fp8Fragments(const Block<T>& block, std::uint32_t panel, int slab) {
    const std::uint32_t line = panel * T.n + block.first_row(slab) + block.lane / 4;
    const std::uint32_t shift = block.lane % 4 / 2 * 4;
    const auto* codes =
        block.template pointer<const uint4>(block.weights_of(0)) + 4 * line + block.lane % 2 * 2;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const auto scale = block.template pointer<const Fp8Weights::Scale>(block.scale_slot(0))[line + 8 * row];
      const auto convert = [&](int k, std::uint32_t first, std::uint32_t second) {
        words_[k][row] = Fp8Weights::four(__byte_perm(first, second, 0x6420) >> shift, scale.zero_points);
        words_[k][2 + row] = Fp8Weights::four(__byte_perm(first, second, 0x7531) >> shift, scale.zero_points);
      };
      const uint4 first = codes[32 * row];
      const uint4 second = codes[32 * row + 1];
      convert(0, first.x, second.x);
      convert(1, first.y, second.y);
      convert(2, first.z, second.z);
      convert(3, first.w, second.w);
      factors_[row] = scale.factor;
    }
    ptx::pin(words_);
  }

  /// It only starts the products.
  template <int Count>
  GEMMSMITH_DEVICE void multiply(float (&products)[Count], ptx::Descriptor columns) {
    ptx::pin(products);
    ptx::wgmma_begin();
#pragma unroll
    for (int k = 0; k < 4; ++k)
      ptx::Wgmma<2 * Count>::template run<ptx::Fp8Op<4, 4>>(products, words_[k], columns + 32 * k, k);
    ptx::wgmma_commit();
  }

  /// This goes row by row, which keeps a factor in the operand cache.
  template <int Count>
  GEMMSMITH_DEVICE void add(float* sums, float (&products)[Count]) const {
    ptx::pin(products);
#pragma unroll
    for (int n = 0; n < Count; ++n) {
      const int row = n / (Count / 2);
      const int i = n % (Count / 2) / 2 * 4 + row * 2 + n % 2;
      sums[i] = fmaf(products[i], factors_[row], sums[i]);
    }
  }

 private:
  std::uint32_t words_[4][4];
  float factors_[2];
};

/// The tokens go in parts, and a warpgroup adds one part's products while the matrix unit makes the next.
template <Tile T>
class MainLoop<T, Math::w4a8> : public LoopBase<T> {
 public:
  using ScaleLoader = ScaleWordLoader<T>;
  using LoopBase<T>::LoopBase;

  GEMMSMITH_DEVICE void run(const Job& job, Sums<T>& sums) {
    PipelineReader<T>& pipeline = this->pipeline_;
    std::uint32_t panels = this->panels_of(job);
    sums.clear();
    float products[2][kPartTokens / 2];
#pragma unroll 1
    do {
      pipeline.wait();
      const std::uint32_t place = pipeline.place();
      const std::uint32_t ending = pipeline.ending_stage();
      const ptx::Descriptor columns = pipeline.columns();
#pragma unroll
      for (int slab = 0; slab < T.slabs(); ++slab) {
        Fp8Fragments weights(this->block_, place, slab);
        weights.multiply(products[0], columns);
#pragma unroll
        for (int part = 0; part < kParts; ++part) {
          if (part + 1 < kParts) {
            weights.multiply(products[(part + 1) % 2], columns + (part + 1) * kPartTokens * kPanelBytes);
            ptx::wgmma_wait<1>();
          } else {
            if (slab + 1 == T.slabs()) pipeline.advance();
            ptx::wgmma_wait<0>();
            if (slab + 1 == T.slabs()) pipeline.release(ending);
          }
          weights.add(sums.slabs[slab] + part * kPartTokens / 2, products[part % 2]);
          ptx::pin(sums.slabs[slab]);
        }
      }
    } while (--panels != 0);
    sums.addend = pipeline.pass_addend();
  }

 private:
  static constexpr int kPartTokens = std::min(T.m, 64);
  static constexpr int kParts = T.m / kPartTokens;
};

}  // namespace gemmsmith::stages

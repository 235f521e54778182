// The main loop for weights that take the tokens' type in registers. Their fragments are its policy. It reads
// ahead, so that no warp waits for shared memory between its products.
#pragma once

#include <type_traits>

#include "gemmsmith/stages/sm90/format_fragments.cuh"
#include "gemmsmith/stages/sm90/mx_scales.cuh"
#include "gemmsmith/stages/sm90/scale_words.cuh"

namespace gemmsmith::stages {

/// Every warp looks at all of its warpgroup's scales, since a warpgroup must not diverge.
template <class F, Tile T>
GEMMSMITH_DEVICE std::uint32_t misfits_in(const Block<T>& block, std::uint32_t panel) {
  const auto* words = block.template pointer<const uint2>(block.scale_slot(panel));
  std::uint32_t any = 0;
  if constexpr (F::kQuick) {
#pragma unroll
    for (int slab = 0; slab < T.slabs(); ++slab) {
      const uint2 two = words[(slab * T.warpgroups + block.warp / 4) * 32 + block.lane];
      any |= F::misfits_of(two.x) | F::misfits_of(two.y);
    }
  }
  return any;
}

/// Counts `panels` down, as far as the first scale that does not suit `F`. `ahead` holds the current
/// panel's first slab. One set of fragments is filled while the matrix unit reads the other.
template <class F, Tile T>
GEMMSMITH_DEVICE void dequantize_panels(const Block<T>& block, PipelineReader<T>& pipeline,
                                        std::uint32_t& panels, typename F::Codes& ahead, auto& sums) {
  constexpr bool kQuick = F::kQuick;
  F first;
  F second;
  std::uint32_t previous = pipeline.kNowhere;
  bool goes_on = kQuick ? all_fit(misfits_in<F>(block, pipeline.place())) : panels != 0;
#pragma unroll 1
  while (goes_on) {
    if constexpr (!F::kReadsAhead) {
      pipeline.wait();
      ahead.read(block, pipeline.place(), 0);
    }
    const std::uint32_t place = pipeline.place();
    const std::uint32_t ending = pipeline.ending_stage();
    const ptx::Descriptor columns = pipeline.columns();
    // A branch between the products would make ptxas run them one by one, so this wait comes first.
    pipeline.advance();
    if (--panels != 0 && F::kReadsAhead) pipeline.wait();
    const std::uint32_t next = panels != 0 ? pipeline.place() : place;
    const std::uint32_t next_misfits = kQuick ? misfits_in<F>(block, next) : 0;
#pragma unroll
    for (int slab = 0; slab < T.slabs(); ++slab) {
      const typename F::Codes codes = ahead;
      if (F::kReadsAhead || slab + 1 < T.slabs())
        ahead.read(block, slab + 1 < T.slabs() ? place : next, (slab + 1) % T.slabs());
      ptx::wgmma_wait<1>();
      first.template fill<0>(codes);
      first.multiply(sums.slabs[slab], columns);
      ptx::wgmma_wait<1>();
      if (slab == 0) pipeline.release(previous);
      second.template fill<1>(codes);
      second.multiply(sums.slabs[slab], columns + T.m * kPanelBytes);
    }
    previous = ending;
    goes_on = (!kQuick || all_fit(next_misfits)) && panels != 0;
  }
  ptx::wgmma_wait<0>();
  ptx::pin(sums.slabs);
  pipeline.release(previous);
}

/// The current panel, for f16 tokens and any scales. Each warp works alone, and takes several times as long.
template <Tile T, int Columns>
GEMMSMITH_DEVICE void scale_products(const Block<T>& block, PipelineReader<T>& pipeline,
                                     Sums<T, Columns>& sums) {
  // The addresses must not be hoisted, since the quick loop has no registers to keep them in.
  const std::uint32_t lane = ptx::held(block.lane, block.lane);
  const std::uint32_t token = lane % 8;
  const std::uint32_t tokens = block.address(block.tokens_of(pipeline.place())) + token * kPanelBytes;
#pragma unroll
  for (int slab = 0; slab < T.slabs(); ++slab) {
    Codes codes;
    codes.read(block, pipeline.place(), slab);
#pragma unroll 1
    for (int k = 0; k < 4; ++k) {
      const UnscaledBlock weights(codes, k);
      // The swizzle permutes a line's 16-byte chunks by the line's number.
      const std::uint32_t from = tokens + k / 2 * T.m * kPanelBytes + 16 * ((k % 2 * 4 + lane / 8) ^ token);
#pragma unroll
      for (int first = 0; first < Columns; first += 8) {
        std::uint32_t words[4];
        ptx::load_matrices(from + first * kPanelBytes, words);
        weights.multiply(sums.slabs[slab] + first / 2, words);
        // Otherwise ptxas starts all the loads at once, and runs out of registers.
        __syncwarp();
      }
    }
  }
  ptx::pin(sums.slabs);
  pipeline.release(pipeline.ending_stage());
  pipeline.advance();
}

template <Tile T>
GEMMSMITH_DEVICE void dequantize(const Block<T>& block, PipelineReader<T>& pipeline, std::uint32_t panels,
                                 auto& sums) {
  sums.clear();
  ptx::pin(sums.slabs);
  do {
    pipeline.wait();
    Codes ahead;
    ahead.read(block, pipeline.place(), 0);
    dequantize_panels<Fragments<T.f16_tokens ? Dequantization::quick_f16 : Dequantization::quick_bf16>>(
        block, pipeline, panels, ahead, sums);
    if constexpr (!T.f16_tokens)
      return dequantize_panels<Fragments<Dequantization::bf16>>(block, pipeline, panels, ahead, sums);
    if (panels == 0) return;
    scale_products(block, pipeline, sums);
  } while (--panels != 0);
}

template <Tile T>
class MainLoop<T, Math::mxfp4> : public LoopBase<T> {
 public:
  using ScaleLoader = MxScaleLoader<T>;
  using LoopBase<T>::LoopBase;

  GEMMSMITH_DEVICE void run(const Job& job, auto& sums) {
    dequantize(this->block_, this->pipeline_, this->panels_of(job), sums);
    sums.addend = this->pipeline_.pass_addend();
  }
};

template <Tile T, Math Loop>
  requires(traits_of(Loop).converts_scales && traits_of(Loop).has_f16_form())
class MainLoop<T, Loop> : public LoopBase<T> {
 public:
  using ScaleLoader = ScaleWordLoader<T>;
  using LoopBase<T>::LoopBase;

  GEMMSMITH_DEVICE void run(const Job& job, Sums<T>& sums) {
    std::uint32_t panels = this->panels_of(job);
    sums.clear();
    ptx::pin(sums.slabs);
    if constexpr (Loop != Math::bytes) {
      using Nibbles = NibbleFragments<Loop, T.f16_tokens, (T.sums_per_thread() > 64)>;
      this->pipeline_.wait();
      typename Nibbles::Codes ahead;
      ahead.read(this->block_, this->pipeline_.place(), 0);
      dequantize_panels<Nibbles>(this->block_, this->pipeline_, panels, ahead, sums);
    } else {
      run_if<DType::e4m3, false>(panels, sums);
      run_if<DType::e4m3, true>(panels, sums);
      run_if<DType::i8, false>(panels, sums);
      run_if<DType::i8, true>(panels, sums);
    }
#pragma unroll
    for (int i = 0; i < Sums<T>::kCount; ++i) sums[i] *= Format<Loop, T.f16_tokens>::kSumFactor;
    sums.addend = this->pipeline_.pass_addend();
  }

 private:
  /// Other forms get no panels. With a branch around each instead, ptxas runs out of registers.
  template <DType Type, bool Scaled>
  GEMMSMITH_DEVICE void run_if(std::uint32_t panels, Sums<T>& sums) {
    const bool scaled = this->block_.params.line_scales.data != nullptr;
    if (this->rows().type != Type || scaled != Scaled) panels = 0;
    ByteCodes codes;
    dequantize_panels<ByteFragments<Type, Scaled, T.f16_tokens>>(this->block_, this->pipeline_, panels, codes,
                                                                 sums);
  }
};

}  // namespace gemmsmith::stages

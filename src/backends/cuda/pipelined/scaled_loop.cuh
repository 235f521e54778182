// The main loop for weights that are dequantised in registers, and for FP8.
#pragma once

#include "backends/cuda/pipelined/pipeline.cuh"
#include "backends/cuda/pipelined/scales.cuh"

namespace gemmsmith::cuda::pipelined {

/// A warp makes the fragments of one slice of its 32 lines, and then runs through its tokens.
template <Tile T>
class ScaledLoop {
 public:
  GEMMSMITH_DEVICE ScaledLoop(const Params& params, const Patch& patch, std::uint32_t step,
                              std::uint32_t memory)
      : token_count_(static_cast<int>(ptx::held(patch.tokens.count - W::first_token()))),
        line_scales_(params, patch),
        token_scales_(params, patch),
        panel_(step * T.warps_k + W::panel()),
        memory_(memory) {
    line_scales_.prefetch(panel_);
  }

  GEMMSMITH_DEVICE void start() { load_scales(); }

  template <Form F>
  GEMMSMITH_DEVICE void step(Pipeline<T>& pipeline, Sums<T>& sums) {
    std::uint32_t words[Layout::kSlices];
    line_scales_.template take<F>(words);
    token_scales_.take();
    load_scales();
    const std::uint32_t stage = pipeline.await();
    Codes codes;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int i = 0; i < Layout::kChunks; ++i) {
        const std::uint32_t chunk = (stage + weights_) ^ 16 * Layout::chunk(0, i);
        ptx::load_chunk(chunk + 8 * row * T.weight_bytes(), &codes[row][4 * i]);
      }
    }
    unrolled<Layout::kSlices>([&](auto slice) {
      pipeline.template fetch<slice, (Layout::kSlices + 1) / 2>();
      multiply<F>(dequantize<F>(codes, slice, words[slice]), stage, slice, sums);
    });
  }

  template <Form F>
  GEMMSMITH_DEVICE static void end(Sums<T>& sums) {
#pragma unroll
    for (int i = 0; i < 4 * T.octets() * T.slabs(); ++i)
      sums[i / 4 / T.octets()][i / 4 % T.octets()][i % 4] *= Format<T.math, F>::kSumFactor;
  }

 private:
  using W = Warp<T>;
  using Layout = Format<T.math, Form{}>;  ///< It is the same in all forms.
  /// A lane's rows are 8 lines apart.
  static constexpr int kRows = 2 * T.slabs();
  static constexpr int kDepth = Layout::kSliceWords / 2;
  static constexpr bool kHasNibbles = Layout::kChunks == 1;
  using Codes = std::uint32_t[kRows][4 * Layout::kChunks];

  struct Slice {
    std::uint32_t fragments[T.slabs()][kDepth][4];
    float scales[kRows];
  };

  GEMMSMITH_DEVICE void load_scales() {
    line_scales_.load(panel_);
    token_scales_.load(panel_);
    panel_ += T.warps_k;
  }

  template <Form F>
  GEMMSMITH_DEVICE static Slice dequantize(const Codes& codes, int index, std::uint32_t own_word) {
    Slice slice;
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      const std::uint32_t word = __shfl_sync(~0U, own_word, 8 * row + W::lane() / 4);
      slice.scales[row] = stages::float_from_bits(word);
#pragma unroll
      for (int i = 0; i < Layout::kSliceWords; ++i)
        slice.fragments[row / 2][i / 2][i % 2 * 2 + row % 2] =
            Format<T.math, F>::fragment(codes[row], index, i, word);
    }
    return slice;
  }

  GEMMSMITH_DEVICE void read_tokens(std::uint32_t stage, int slice, int octet, std::uint32_t* words) const {
    constexpr int kPanel = T.m * stages::kPanelBytes;
    const int skipped = 8 * octet * stages::kPanelBytes;
    if constexpr (kHasNibbles) {
      ptx::load_matrices(((stage + tokens_) ^ slice % 2 * 64) + slice / 2 * kPanel + skipped, words);
    } else {
      ptx::load_chunk(stage + tokens_ + slice * kPanel + skipped, words);
      ptx::load_chunk(((stage + tokens_) ^ 16) + slice * kPanel + skipped, words + 4);
    }
  }

  template <Form F>
  GEMMSMITH_DEVICE static void mma(float (&sums)[4], const std::uint32_t (&rows)[4],
                                   const std::uint32_t* tokens) {
    T.loop().promotes ? ptx::mma_e4m3(sums, rows, tokens) : ptx::mma<Mma16<F>>(sums, rows, tokens);
  }

  template <Form F>
  GEMMSMITH_DEVICE void multiply(const Slice& slice, std::uint32_t stage, int index, Sums<T>& sums) const {
    constexpr int kOctetsAtOnce = T.octets() > 4 && Format<T.math, F>::kScalesProducts ? 2
                                  : T.octets() > 8                                     ? 4
                                                                                       : 8;
#pragma unroll
    for (int octet = 0; octet < T.octets(); ++octet) {
      // The branch also keeps ptxas from reading so far ahead that it spills.
      if (octet > 0 && octet % kOctetsAtOnce == 0 && 8 * octet >= token_count_) break;
      std::uint32_t tokens[Layout::kSliceWords];
      read_tokens(stage, index, octet, tokens);
      float products[T.slabs()][4] = {};
#pragma unroll
      for (int i = 0; i < kDepth * T.slabs(); ++i) {
        const int slab = i % T.slabs();
        mma<F>(Format<T.math, F>::kScalesProducts ? products[slab] : sums[slab][octet],
               slice.fragments[slab][i / T.slabs()], tokens + i / T.slabs() * 2);
      }
      if constexpr (Format<T.math, F>::kScalesProducts) {
        const float token_scales[2] = {token_scales_.of(octet, 0), token_scales_.of(octet, 1)};
#pragma unroll
        for (int i = 0; i < 4 * T.slabs(); ++i) {
          float& sum = sums[i / 4][octet][i % 4];
          sum = std::fma(products[i / 4][i % 4], slice.scales[i / 2] * token_scales[i % 2], sum);
        }
      }
    }
  }

  const int token_count_;  ///< It counts from the warp's first, and ptxas knows it to be uniform.
  WeightScales<T> line_scales_;
  TokenScales<T> token_scales_;
  std::uint32_t panel_;  ///< Its scales are the next to load.
  const std::uint32_t memory_;
  const std::uint32_t weights_ =
      W::held(memory_ + swizzled<T.weight_bytes()>(W::panel() * T.n + W::first_line() + W::lane() / 4,
                                                   Layout::chunk(W::lane() % 4, 0)));
  const std::uint32_t tokens_ =
      W::held(memory_ + T.tokens_offset() +
              swizzled<stages::kPanelBytes>(W::panel() * T.loop().token_panels * T.m + W::first_token() +
                                                (kHasNibbles ? W::lane() % 8 : W::lane() / 4),
                                            kHasNibbles ? W::lane() / 8 : W::lane() % 4 * 2));
};

}  // namespace gemmsmith::cuda::pipelined

// The main loop for bf16, f16 and INT8.
#pragma once

#include "backends/cuda/pipelined/pipeline.cuh"

namespace gemmsmith::cuda::pipelined {

/// A slice is 32 bytes along K. Each is multiplied while the next is read, so the matrix unit has work across
/// the barrier too.
template <Tile T>
class PlainLoop {
 public:
  GEMMSMITH_DEVICE PlainLoop(const Params& /*params*/, const Patch& /*patch*/, std::uint32_t /*step*/,
                             std::uint32_t memory)
      : memory_(memory) {}

  GEMMSMITH_DEVICE void start() const {}

  template <Form F>
  GEMMSMITH_DEVICE void step(Pipeline<T>& pipeline, Sums<T>& sums) {
    const std::uint32_t stage = pipeline.await();
    unrolled<kSlices>([&](auto slice) {
      read(slices_[slice % 2], stage, slice);
      // With two stages, copies that start any later have not arrived by the next step.
      pipeline.template fetch<slice, 1>();
      multiply<F>(slices_[1 - slice % 2], sums);
    });
  }

  template <Form F>
  GEMMSMITH_DEVICE void end(Sums<T>& sums) const {
    multiply<F>(slices_[1], sums);
  }

 private:
  using W = Warp<T>;
  static constexpr int kLineBytes = stages::kPanelBytes;
  static constexpr int kSlices = kLineBytes / 32;

  struct Slice {
    std::uint32_t weights[T.slabs()][4];
    std::uint32_t tokens[T.octets() / 2][4];
  };

  GEMMSMITH_DEVICE void read(Slice& to, std::uint32_t stage, int slice) const {
    const std::uint32_t weights = (stage + weights_) ^ 32 * slice;
    const std::uint32_t tokens = (stage + tokens_) ^ 32 * slice;
#pragma unroll
    for (int i = 0; i < T.slabs(); ++i) ptx::load_matrices(weights + 16 * i * kLineBytes, to.weights[i]);
#pragma unroll
    for (int i = 0; i < T.octets() / 2; ++i) ptx::load_matrices(tokens + 16 * i * kLineBytes, to.tokens[i]);
  }

  /// It goes to and fro, so that each instruction shares an operand with the one before.
  template <Form F>
  GEMMSMITH_DEVICE static void multiply(const Slice& slice, Sums<T>& sums) {
#pragma unroll
    for (int slab = 0; slab < T.slabs(); ++slab) {
#pragma unroll
      for (int i = 0; i < T.octets(); ++i) {
        const int octet = slab % 2 == 0 ? i : T.octets() - 1 - i;
        const std::uint32_t* const tokens = &slice.tokens[octet / 2][octet % 2 * 2];
        if constexpr (T.loop().integer_sums) {
          ptx::mma(sums[slab][octet], slice.weights[slab], tokens);
        } else {
          ptx::mma<Mma16<F>>(sums[slab][octet], slice.weights[slab], tokens);
        }
      }
    }
  }

  const std::uint32_t memory_;
  const std::uint32_t weights_ = W::held(
      memory_ + swizzled<kLineBytes>(W::panel() * T.n + W::first_line() + W::lane() % 16, W::lane() / 16));
  const std::uint32_t tokens_ =
      W::held(memory_ + T.tokens_offset() +
              swizzled<kLineBytes>(W::panel() * T.m + W::first_token() + W::lane() / 16 * 8 + W::lane() % 8,
                                   W::lane() / 8 % 2));
  Slice slices_[2] = {};  ///< The first step starts by adding zeros.
};

}  // namespace gemmsmith::cuda::pipelined

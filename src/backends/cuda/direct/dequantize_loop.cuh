// The main loop for packed 4-bit weights. Their order suits wgmma too, so the tokens must be in fragment
// order: each warp takes them through a room of its own in shared memory.
#pragma once

#include "backends/cuda/direct/share.cuh"
#include "gemmsmith/stages/sm90/fragments.cuh"

namespace gemmsmith::cuda::direct {

/// A panel of one token, padded so that eight of them lie in different banks.
inline constexpr int kTokenRowBytes = 256 + 16;

/// The warps take the panels in turn. Each slab's registers are loaded again as soon as they are used.
template <DirectTile T, class Scales>
class DequantizeLoop {
 public:
  GEMMSMITH_DEVICE DequantizeLoop(const Share<T>& share, std::uint32_t room) : share_(share), room_(room) {}

  /// `meanwhile` is called once the first loads are on their way.
  template <typename Meanwhile>
  GEMMSMITH_DEVICE void run(Sums<T>& sums, Meanwhile meanwhile) {
    std::uint32_t panel = share_.warp;
    if (!params_.early_weights) {
      share_.prefetch_weights();
      ptx::wait_for_previous_kernel();
    }
    if (params_.early_scales && panel < params_.panels) scales_.load(panel);
#pragma unroll
    for (int slab = 0; slab < T.slabs(); ++slab) load_weights(slab, panel);
    scales_.prefetch();
    ptx::wait_for_previous_kernel();
    if (!params_.early_scales && panel < params_.panels) scales_.load(panel);
    if (panel < params_.panels) load_tokens(panel);
    meanwhile();
#pragma unroll 1
    while (panel < params_.panels) {
      share_.reach(panel);
      panel += T.warps();
      step(sums, panel);
    }
#pragma unroll
    for (int i = 0; i < 4 * T.octets() * T.slabs(); ++i) sums[i / 4][i % 4] *= Scales::kSumFactor;
    __syncwarp();
  }

 private:
  GEMMSMITH_DEVICE void step(Sums<T>& sums, std::uint32_t next) {
    scales_.take(codes_);
    TokenFragments<T> tokens;
    ptx::wait_for_copies();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < 4 * T.octets(); ++i) {
      ptx::load_matrices(
          room_ + (i / 4 * 8 + share_.lane % 8) * kTokenRowBytes + share_.lane / 8 * 16 + i % 4 * 64,
          &tokens[i / 4][i / 2 % 2][i % 2 * 4]);
    }
    const bool quick = scales_.are_quick();
    if (next < params_.panels) {
      scales_.load(next);
      load_tokens(next);
    }
    scales_.multiply(codes_, tokens, sums, quick, [&](int slab) { load_weights(slab, next); });
  }

  GEMMSMITH_DEVICE void load_weights(int slab, std::uint32_t panel) {
    const std::uint8_t* from = ptx::skip_bytes(weights_, panel, params_.b.panel_stride);
    const bool wanted = panel < params_.panels && share_.has_row(slab);
    ptx::stream(codes_[slab].values[0], from + 512 * slab, stages::kEvictFirst, wanted);
    ptx::stream(codes_[slab].values[1], ptx::skip_bytes(from, params_.pairs, 64) + 512 * slab,
                stages::kEvictFirst, wanted);
  }

  /// Rows beyond M keep what they hold, since their sums are never stored. Beyond K they get zeros.
  GEMMSMITH_DEVICE void load_tokens(std::uint32_t panel) const {
    const bool beyond_k = Scales::kGeneral && 128 * panel + share_.lane % 16 * 8 >= params_.k;
    const std::uint8_t* from = ptx::skip_bytes(tokens_, panel, 256);
    // Unrolled in full, the general form of a tall tile runs out of registers.
#pragma unroll(Scales::kGeneral ? 4 : 8)
    for (int first = 0; first < T.m; first += 2) {
      const std::uint32_t token = first + share_.lane / 16;
      ptx::copy_16_bytes_async(room_ + token * kTokenRowBytes + share_.lane % 16 * 16,
                               first == 0 ? from : ptx::skip_bytes(from, first, params_.a.line_stride),
                               token < share_.tokens(), beyond_k);
    }
  }

  const Share<T>& share_;
  const Params& params_ = share_.params;
  const std::uint32_t room_;
  const std::uint8_t* const weights_ = share_.line_of(params_.b, share_.first_pair) + 16 * share_.lane;
  const std::uint8_t* const tokens_ = share_.line_of(params_.a, share_.lane / 16) + share_.lane % 16 * 16;
  Scales scales_{share_};
  stages::Codes codes_[T.slabs()] = {};
};

}  // namespace gemmsmith::cuda::direct

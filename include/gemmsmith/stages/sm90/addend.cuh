// The quick way to add C, which is how a layer's residual arrives. A tile of it follows the job's last step
// through the pipeline, as panels of tokens, so no warp waits for global memory.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/ptx/mma.cuh"
#include "gemmsmith/stages/sm90/block.cuh"
#include "gemmsmith/stages/sm90/sums.cuh"

namespace gemmsmith::stages {

/// C is read before any of D is written, so it may be D whatever the windows are.
template <Tile T>
class Addend {
 public:
  GEMMSMITH_DEVICE Addend(const Block<T>& block, Sums<T>& sums) : block_(block), sums_(sums) {}

  /// Every consumer warp calls this, since the stages wait for all of them.
  GEMMSMITH_DEVICE void add(bool finished) {
    Cursor cursor = sums_.addend;
    std::uint32_t place = 0;
#pragma unroll
    for (int panel = 0; panel < T.addend_panels(); ++panel) {
      if (place == 0) ptx::wait(block_.full(cursor.place), cursor.phase);
      const std::uint32_t from = block_.address(block_.tokens_of(cursor.place * params_.tuning.panels)) +
                                 place * block_.tokens() * kPanelBytes;
      if (finished)
        params_.formula.c.type == DType::f16 ? add_panel<true>(panel, from) : add_panel<false>(panel, from);
      if (++place < params_.a.panels && panel + 1 < T.addend_panels()) continue;
      __syncwarp();
      if (lane_ < params_.tuning.sharing_blocks() && params_.kept_stages == 0)
        ptx::arrive_remote(block_.sharers_empty(cursor.place));
      cursor.advance(params_.tuning.stages);
      place = 0;
    }
  }

 private:
  static constexpr int kPerSlab = Sums<T>::kPerSlab;

  /// The swizzle permutes a token's octets by the token's number.
  [[nodiscard]] GEMMSMITH_DEVICE std::uint32_t offset_of(std::uint32_t first_token,
                                                         std::uint32_t octet) const {
    return (first_token + lane_ % 8) * kPanelBytes + 16 * (octet ^ lane_ % 8);
  }

  /// Each load brings 16 rows by 16 columns.
  template <bool F16>
  GEMMSMITH_DEVICE void add_panel(int panel, std::uint32_t from) {
    const std::uint32_t lower = lane_ / 8 % 2;
    const std::uint32_t right = T.columns() > 8 ? lane_ / 16 : 0;
    std::uint32_t words[4];
    if constexpr (T.swapped) {
      if (block_.warp / 4 != panel % T.warpgroups) return;
#pragma unroll
      for (int token = 0; token < T.m; token += 16) {
        std::uint32_t first = token + 8 * right;
        // A trimmed tile's panel ends sooner.
        if (token + 16 > T.m - 8 * T.narrowings) first = min(first, block_.tokens() - 8);
        ptx::load_matrices<true>(from + offset_of(first, block_.warp % 4 * 2 + lower), words);
        add_words<F16>(panel / T.warpgroups * kPerSlab + token / 2, words);
      }
    } else {
#pragma unroll
      for (int slab = 0; slab < T.slabs(); ++slab) {
#pragma unroll
        for (int line = 0; line < kAddendLines && panel * kAddendLines + line < T.n; line += 16) {
          ptx::load_matrices(from + offset_of(block_.first_row(slab) + 8 * lower, line / 8 + right), words);
          add_words<F16>(slab * kPerSlab + (panel * kAddendLines + line) / 2, words);
        }
      }
    }
  }

  template <bool F16>
  GEMMSMITH_DEVICE void add_words(int first, const std::uint32_t (&words)[4]) {
#pragma unroll
    for (int i = 0; i < 8 && i < kPerSlab; ++i) {
      const std::uint32_t word = words[i / 2];
      const float c =
          F16 ? decode_f16(word >> i % 2 * 16) : __uint_as_float(i % 2 == 0 ? word << 16 : word & 0xFFFF0000);
      sums_.set(first + i, fmaf(params_.formula.beta, c, sums_.value(first + i)));
    }
  }

  const Block<T>& block_;
  const Params& params_ = block_.params;
  Sums<T>& sums_;
  const std::uint32_t lane_ = block_.lane_anew();
};

}  // namespace gemmsmith::stages

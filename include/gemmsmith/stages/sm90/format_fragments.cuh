// The fragments of the weights that `formats.cuh` describes.
#pragma once

#include "gemmsmith/stages/sm90/formats.cuh"
#include "gemmsmith/stages/sm90/fragments.cuh"

namespace gemmsmith::stages {

/// The packing gives each lane one word for each block of 32, as with MXFP4. The widest tiles have no
/// registers to hold their scales, and read them `Late`.
template <Math Loop, bool F16, bool Late = false>
class NibbleFragments : public FragmentWords<F16> {
 public:
  using Weights = Format<Loop, F16>;

  struct Codes {
    uint4 values[2];
    uint4 words[2];
    const uint4* scales;

    template <Tile T>
    GEMMSMITH_DEVICE void read(const Block<T>& block, std::uint32_t panel, int slab) {
      const std::uint32_t line = panel * T.n + block.first_row(slab) + block.lane / 4;
#pragma unroll
      for (int row = 0; row < 2; ++row)
        values[row] =
            block.template pointer<const uint4>(block.weights_of(0))[(line + 8 * row) * 4 + block.lane % 4];
      scales = block.template pointer<const uint4>(block.scale_slot(0)) + line;
#pragma unroll
      for (int row = 0; row < 2 && !Late; ++row) words[row] = scales[8 * row];
    }
  };

  template <int Half>
  GEMMSMITH_DEVICE void fill(const Codes& codes) {
    const auto half_of = [&](int row) {
      if (Late) return reinterpret_cast<const uint2*>(codes.scales + 8 * row)[Half];
      const uint4& four = codes.words[row];
      return Half == 0 ? uint2{four.x, four.y} : uint2{four.z, four.w};
    };
    const uint2 words[2] = {half_of(0), half_of(1)};
    fill<Half>(codes.values, words, [](auto... arguments) { return Weights::pair(arguments...); });
  }

  /// `words` are those of each row's two blocks.
  template <int Half>
  GEMMSMITH_DEVICE void fill(const uint4 (&values)[2], const uint2 (&words)[2], auto pair) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const uint4& four = values[row];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        this->words_[i / 2][i % 2 * 2 + row] = pair(Half == 0 ? four.x : four.z, i, words[row].x);
        this->words_[2 + i / 2][i % 2 * 2 + row] = pair(Half == 0 ? four.y : four.w, i, words[row].y);
      }
    }
  }
};

struct ByteCodes {
  std::uint32_t first;  ///< The lane's first pair lies at this offset in shared memory.
  std::uint32_t scales[2];

  template <Tile T>
  GEMMSMITH_DEVICE void read(const Block<T>& block, std::uint32_t panel, int slab) {
    const std::uint32_t line = panel * T.n + block.first_row(slab) + block.lane / 4;
    first = block.weights_of(0) + line * kPanelBytes + block.lane / 4 * 16 + block.lane % 4 * 2;
#pragma unroll
    for (int row = 0; row < 2; ++row)
      scales[row] = block.template pointer<const std::uint32_t>(block.scale_slot(0))[line + 8 * row];
  }
};

/// The weights keep the order of K, so they need no packing, and a lane reads each of its pairs by itself.
template <DType Type, bool Scaled, bool F16>
class ByteFragments : public FragmentWords<F16> {
 public:
  using Weights = Format<Math::bytes, F16>;
  using Codes = ByteCodes;
  /// Only three of the large stages fit, and waiting a panel early would leave no time to fill them.
  static constexpr bool kReadsAhead = false;

  template <int Half>
  GEMMSMITH_DEVICE void fill(const Codes& codes) {
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      // The swizzle permutes a line's 16-byte chunks by the line's number.
      const std::uint8_t* const chunk = shared_memory + (codes.first ^ 16 * (4 * Half + k));
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const auto two = *reinterpret_cast<const std::uint16_t*>(chunk + i % 2 * 8 * kPanelBytes + i / 2 * 8);
        this->words_[k][i] = Weights::template pair<Type, Scaled>(two, codes.scales[i % 2]);
      }
    }
  }
};

}  // namespace gemmsmith::stages

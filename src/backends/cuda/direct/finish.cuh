// From the warps' partial sums to D.
#pragma once

#include "backends/cuda/direct/share.cuh"
#include "gemmsmith/stages/ptx/convert.cuh"

namespace gemmsmith::cuda::direct {

/// A token's pair of lines, which this thread finishes.
template <DirectTile T>
struct Output {
  static constexpr int kPairs = T.n / 2;
  static_assert(T.m * kPairs <= T.threads());

  std::uint32_t token = threadIdx.x / kPairs;
  std::uint32_t pair = threadIdx.x % kPairs;

  [[nodiscard]] GEMMSMITH_DEVICE bool exists(const Share<T>& share) const {
    return token < share.tokens() && pair < share.pairs;
  }
};

/// What the formula applies to the sums. It is fetched at the start, so that the end waits for no memory.
template <DirectTile T>
struct Terms {
  float2 lines[2][T.n / 2];  ///< Scale and bias.
  float tokens[T.m];
  ushort2 addends[T.m * T.n / 2];  ///< These are the codes of C.

  /// Those of the weights come from DRAM.
  GEMMSMITH_DEVICE static void prefetch(const Share<T>& share) {
    const stages::ScaleView& scales = share.params.formula.b_scale;
    if (scales.stride == 0 || threadIdx.x >= 4) return;
    const std::uint32_t line =
        share.first_pair + threadIdx.x / 2 * (share.pairs - 1) + threadIdx.x % 2 * share.params.pairs;
    ptx::prefetch_line(scales.data + blockIdx.y * scales.batch_stride + line);
  }

  /// All loads come before the first store, so that they travel together.
  GEMMSMITH_DEVICE void load(const Share<T>& share) {
    const Params& params = share.params;
    const stages::Formula<float>& formula = params.formula;
    const Output<T> own;
    const bool has_addends = formula.c.data != nullptr && params.simple && own.exists(share);
    ushort2 codes{};
    if (has_addends) {
      const std::uint16_t* const from = static_cast<const std::uint16_t*>(formula.c.data) +
                                        formula.c.index(blockIdx.y, own.token, share.first_pair + own.pair);
      codes = {from[0], from[params.pairs]};
    }
    if (params.has_terms) {
      // The last warps have the fewest panels.
      const std::uint32_t index = T.threads() - 1 - threadIdx.x;
      if (index / 2 < share.pairs) {
        const std::uint32_t line = share.first_pair + index / 2 + index % 2 * params.pairs;
        lines[index % 2][index / 2] = {formula.b_scale.at(blockIdx.y, line),
                                       formula.bias.at(blockIdx.y, line)};
      }
      if (threadIdx.x < share.tokens()) tokens[threadIdx.x] = formula.row_factor(blockIdx.y, threadIdx.x);
    }
    if (has_addends) addends[threadIdx.x] = codes;
  }

  [[nodiscard]] GEMMSMITH_DEVICE float apply(float sum, std::uint32_t token, std::uint32_t pair,
                                             int half) const {
    return fmaf(__fmul_rn(sum, tokens[token]), lines[half][pair].x, lines[half][pair].y);
  }
};

template <DirectTile T>
GEMMSMITH_DEVICE void store_pair(const Share<T>& share, const Terms<T>& terms, std::uint32_t token,
                                 std::uint32_t pair, float first, float second) {
  const Params& params = share.params;
  const stages::Formula<float>& formula = params.formula;
  const std::uint32_t line = share.first_pair + pair;
  if (!params.simple) {
#pragma unroll 1
    for (int half = 0; half < (formula.gated() ? 1 : 2); ++half)
      formula.store(blockIdx.y, token, line + half * params.pairs, half == 0 ? first : second, second);
    return;
  }
  if (params.has_terms) {
    first = terms.apply(first, token, pair, 0);
    second = terms.apply(second, token, pair, 1);
  }
  if (formula.c.data != nullptr) {
    const auto decode = [&](std::uint16_t code) {
      return formula.c.type == DType::f16 ? stages::decode_f16(code) : stages::decode_bf16(code);
    };
    const ushort2 addends = terms.addends[threadIdx.x];
    first = fmaf(formula.beta, decode(addends.x), first);
    second = fmaf(formula.beta, decode(addends.y), second);
  }
  if (formula.gated()) first = stages::swish(first) * second;
  const std::uint32_t both =
      formula.d.type == DType::bf16 ? ptx::pack_bf16(first, second) : ptx::pack_f16(first, second);
  std::uint16_t* to = static_cast<std::uint16_t*>(formula.d.data) + formula.d.index(blockIdx.y, token, line);
  to[0] = both;
  if (!formula.gated()) to[params.pairs] = both >> 16;
}

/// Each warp leaves its sums in its room, token by token, and they are added in the order of the warps.
template <DirectTile T, int RoomBytes>
GEMMSMITH_DEVICE void finish(const Share<T>& share, const Terms<T>& terms, const Sums<T>& sums,
                             std::uint8_t (*rooms)[RoomBytes]) {
  using Pair = std::conditional_t<T.loop().integer_sums, int2, float2>;
#pragma unroll
  for (int i = 0; i < 2 * T.octets() * T.slabs(); ++i) {
    const std::uint32_t token = i / 2 / T.slabs() * 8 + share.lane % 4 * 2 + i % 2;
    reinterpret_cast<Pair*>(
        rooms[share.warp])[token * Output<T>::kPairs + i / 2 % T.slabs() * 8 + share.lane / 4] = {
        sums[i / 2][i % 2], sums[i / 2][2 + i % 2]};
  }
  __syncthreads();
  const Output<T> own;
  if (!own.exists(share)) return;
  Pair total{};
#pragma unroll
  for (int warp = 0; warp < T.warps(); ++warp) {
    const Pair part = reinterpret_cast<const Pair*>(rooms[warp])[threadIdx.x];
    total = {total.x + part.x, total.y + part.y};
  }
  store_pair(share, terms, own.token, own.pair, static_cast<float>(total.x), static_cast<float>(total.y));
}

}  // namespace gemmsmith::cuda::direct

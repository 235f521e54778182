// The main loop: loads go straight into registers, and every product is a fused multiply-add in FP32.
#pragma once

#include <utility>

#include "backends/cuda/router/place.cuh"

namespace gemmsmith::cuda::router {

/// Where a lane's elements of some lines lie. Lines past the input's last repeat that one.
template <Tile T, DType kType, int kLines>
class Reader {
 public:
  static constexpr int kElementBytes = bits_of(kType) / 8;
  using Words = std::uint32_t[kLines][T.words(kType)];

  GEMMSMITH_DEVICE Reader(const Input& input, std::uint32_t first_line, std::uint32_t lane)
      : input_(input),
        first_(
            skip_bytes(input.data + lane * T.width % kPanelK * kElementBytes, first_line, input.line_stride)),
        last_(input.lines - 1 - first_line) {}

  GEMMSMITH_DEVICE void read(Words& words, std::uint32_t k) const {
    const std::uint8_t* const from = skip_bytes(first_, k / kPanelK, input_.panel_stride);
#pragma unroll
    for (std::uint32_t i = 0; i < kLines; ++i)
      load<T.width * kElementBytes>(words[i],
                                    i == 0 ? from : skip_bytes(from, std::min(i, last_), input_.line_stride));
  }

  GEMMSMITH_DEVICE static float decode(const std::uint32_t* line, int index) {
    if constexpr (kType == DType::f32) return stages::float_from_bits(line[index]);
    const std::uint32_t pair = line[index / 2];
    if constexpr (kType == DType::bf16)
      return stages::float_from_bits(index % 2 == 0 ? pair << 16 : pair & 0xFFFF0000);
    return stages::decode_f16(static_cast<std::uint16_t>(pair >> 16 * (index % 2)));
  }

 private:
  const Input& input_;
  const std::uint8_t* first_;
  std::uint32_t last_;
};

template <Tile T, DType kTokens>
GEMMSMITH_DEVICE void add_products(float (&sums)[T.sums()],
                                   const typename Reader<T, kTokens, T.m>::Words& tokens,
                                   const typename Reader<T, DType::f32, T.n>::Words& weights) {
#pragma unroll
  for (int token = 0; token < T.m; ++token) {
#pragma unroll
    for (int element = 0; element < T.width; ++element) {
      const float value = Reader<T, kTokens, T.m>::decode(tokens[token], element);
#pragma unroll
      for (int line = 0; line < T.n; ++line) {
        float& sum = sums[token * T.n + line];
        sum = std::fma(value, stages::float_from_bits(weights[line][element]), sum);
      }
    }
  }
}

/// The warps along K take the steps in turn. `meanwhile` is called once the first loads are on their way.
template <Tile T, DType kTokens, typename Meanwhile>
GEMMSMITH_DEVICE void multiply(const Place<T>& place, float (&sums)[T.sums()], Meanwhile meanwhile) {
  using Tokens = Reader<T, kTokens, T.m>;
  using Weights = Reader<T, DType::f32, T.n>;
  constexpr int kDepth = T.depth(kTokens);
  const Params& params = place.params;
  const Tokens tokens(params.a, place.first_token, place.lane);
  const Weights weights(params.b, place.first_line, place.lane);
  const std::uint32_t stride = T.step_k() << params.log_warps_k;
  std::uint32_t k = place.begin + place.warp_k * T.step_k() + place.lane * T.width;
  typename Tokens::Words a[kDepth];
  typename Weights::Words b[kDepth];

  if (!params.early_weights) wait_for_previous_kernel();
#pragma unroll
  for (int i = 0; i < kDepth; ++i) {
    if (k + i * stride < place.end) weights.read(b[i], k + i * stride);
  }
  wait_for_previous_kernel();
#pragma unroll
  for (int i = 0; i < kDepth; ++i) {
    if (k + i * stride < place.end) tokens.read(a[i], k + i * stride);
  }
  meanwhile();
  const auto step = [&](typename Tokens::Words& own_a, typename Weights::Words& own_b) {
    if (k >= place.end) return false;
    add_products<T, kTokens>(sums, own_a, own_b);
    if (k + kDepth * stride < place.end) {
      weights.read(own_b, k + kDepth * stride);
      tokens.read(own_a, k + kDepth * stride);
    }
    k += stride;
    return true;
  };
  // The compiler would not unroll a loop of such long steps, and their words would leave the registers.
  [&]<int... I>(std::integer_sequence<int, I...>) {
    while ((step(a[I], b[I]) && ...)) {
    }
  }(std::make_integer_sequence<int, kDepth>{});
}

}  // namespace gemmsmith::cuda::router

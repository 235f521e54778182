// The quick way to add C, which is how a layer's residual arrives.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>
#include <type_traits>

#include "gemmsmith/stages/sm90/block.cuh"
#include "gemmsmith/stages/sm90/sums.cuh"

namespace gemmsmith::stages {

/// Turns a warp's sums into the values that the activation receives, in place. Integer sums then hold the
/// bits of floats. C is read before any of D is written, so it may be D whatever the windows are.
template <Tile T>
GEMMSMITH_DEVICE void add_terms_and_c(const Block<T>& block, const Job& job, Sums<T>& sums) {
  constexpr int kPerSlab = Sums<T>::kPerSlab;
  // One load brings a pair of neighbouring lines, unless the tile is swapped.
  constexpr int kPerLoad = T.swapped ? 1 : 2;
  constexpr int kSpare = T.consumer_registers() - Sums<T>::kCount;
  constexpr int kInFlight = kPerLoad * (kSpare >= 96 ? 32 : 8);
  constexpr int kRun = std::gcd(Sums<T>::kCount, std::min(kInFlight, 16));
  using Word = std::conditional_t<T.swapped, std::uint16_t, std::uint32_t>;
  const Formula<float>& formula = block.params.formula;
  const auto ld = static_cast<std::uint32_t>(formula.c.row_stride);
  const bool is_f16 = formula.c.type == DType::f16;

  const std::uint32_t row = block.first_row(0) + block.lane / 4;
  const std::uint32_t column = 2 * (block.lane % 4);
  const std::uint32_t token = T.swapped ? column : row;
  const std::uint32_t line = T.swapped ? row : column;
  // The slabs take turns, so that what their columns share is not kept for long.
  const auto sum_at = [](int n) { return n / 4 % T.slabs() * kPerSlab + n / (4 * T.slabs()) * 4 + n % 4; };
  const auto rows_to = [](int i) { return i / kPerSlab * 16 * T.warps() + row_of_element(i % kPerSlab); };
  const auto tokens_to = [&](int i) { return T.swapped ? column_of_element(i % kPerSlab) : rows_to(i); };
  const auto lines_to = [&](int i) { return T.swapped ? rows_to(i) : column_of_element(i % kPerSlab); };
  const auto tokens_left = static_cast<int>(formula.d.rows - job.token - token);
  const auto lines_left = static_cast<int>(block.params.lines - job.line - line);
  const auto columns_left =
      static_cast<int>(T.swapped ? formula.d.rows - job.token : block.params.lines - job.line);
  const std::uint16_t* const first = static_cast<const std::uint16_t*>(formula.c.data) +
                                     job.work.batch * formula.c.batch_stride +
                                     std::int64_t{job.token + token} * ld + job.line + line;
  __builtin_assume(column % 2 == 0);
#pragma unroll
  for (int start = 0; start < Sums<T>::kCount; start += kInFlight) {
    std::uint32_t words[kInFlight / kPerLoad] = {};
#pragma unroll
    for (int n = start; n < start + kInFlight && n < Sums<T>::kCount; n += kPerLoad) {
      const int i = sum_at(n);
      if (tokens_to(i) < tokens_left && lines_to(i) < lines_left)
        words[(n - start) / kPerLoad] =
            *reinterpret_cast<const Word*>(first + tokens_to(i) * ld + lines_to(i));
    }
#pragma unroll
    for (int run = start; run < start + kInFlight && run < Sums<T>::kCount; run += kRun) {
      // Without a branch here, ptxas loads all the terms before it uses any, and runs out of registers.
      if (column_of_element(sum_at(run) % kPerSlab) >= columns_left) continue;
#pragma unroll
      for (int n = run; n < run + kRun; ++n) {
        const int i = sum_at(n);
        const auto code = static_cast<std::uint16_t>(words[(n - start) / kPerLoad] >> i % kPerLoad * 16);
        const float2 term = block.line_terms()[line + lines_to(i)];
        const float scaled =
            __fmul_rn(static_cast<float>(sums[i]), block.token_factors()[token + tokens_to(i)]);
        sums[i] = std::bit_cast<typename Sums<T>::Value>(
            fmaf(formula.beta, is_f16 ? decode_f16(code) : decode_bf16(code), fmaf(scaled, term.x, term.y)));
      }
    }
  }
}

}  // namespace gemmsmith::stages

// Alpha, the scales that do not vary along K, and the bias. They are applied to all of a warp's sums at once.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/sm90/block.cuh"
#include "gemmsmith/stages/sm90/sums.cuh"

namespace gemmsmith::stages {

/// It waits for the scale warps, and lets them go on to the next job.
template <Tile T>
GEMMSMITH_DEVICE void apply_terms(const Block<T>& block, Sums<T>& sums, std::uint32_t phase) {
  constexpr int kPerSlab = Sums<T>::kPerSlab;
  const std::uint32_t lane = block.lane_anew();
  const std::uint32_t row = block.first_row(0) + lane / 4;
  const std::uint32_t column = 2 * (lane % 4);
  const float* factors = block.token_factors() + (T.swapped ? column : row);
  const float2* terms = block.line_terms() + (T.swapped ? row : column);
  ptx::wait(block.terms_full(), phase);
#pragma unroll
  for (int n = 0; n < Sums<T>::kCount; ++n) {
    // The slabs take turns, so that what their columns share is not kept for long.
    const int i = n / 4 % T.slabs() * kPerSlab + n / (4 * T.slabs()) * 4 + n % 4;
    const int rows = i / kPerSlab * 16 * T.warps() + row_of_element(i % kPerSlab);
    const int columns = column_of_element(i % kPerSlab);
    // Without a fence now and then, ptxas loads all the terms before it uses any, and runs out of registers.
    if (n % 32 == 0 && n > 0) __syncwarp();
    const float2 term = terms[T.swapped ? rows : columns];
    sums.set(
        i, fmaf(__fmul_rn(static_cast<float>(sums[i]), factors[T.swapped ? columns : rows]), term.x, term.y));
  }
  ptx::arrive(block.terms_empty());
}

}  // namespace gemmsmith::stages

// One block of a router kernel.
#pragma once

#include "backends/cuda/router/loop.cuh"
#include "backends/cuda/router/prefetch.cuh"
#include "backends/cuda/router/reduce.cuh"

namespace gemmsmith::cuda::router {

/// It is long, and so stays out of the usual way.
inline __device__ __noinline__ void store_with_epilogue(const Params& params, std::uint32_t token,
                                                        std::uint32_t line, float sum) {
  params.formula.store(0, token, line, sum);
}

template <Tile T, DType kTokens>
GEMMSMITH_DEVICE void run_block(const Params& params) {
  __shared__ typename Reduction<T>::Shared shared;
  const stages::Formula<float>& formula = params.formula;
  const Place<T> place{params};
  prefetch_weights(place);
  const Reduction<T> reduction(place, shared);
  const std::uint32_t token = place.first_token + reduction.sum() / T.n;
  const std::uint32_t line = place.first_line + reduction.sum() % T.n;
  const bool stores = reduction.finishes() && token < params.a.lines && line < params.b.lines;

  float sums[T.sums()] = {};
  float bias = 0;
  multiply<T, kTokens>(place, sums, [&] {
    let_next_kernel_start();
    if (stores) bias = formula.bias.at(0, line);
  });

  const float total = reduction.total(sums);
  if (!stores) return;
  if (!params.simple) return store_with_epilogue(params, token, line, total);
  // The formula rounds the product with alpha too.
  static_cast<float*>(formula.d.data)[formula.d.index(0, token, line)] =
      __fmul_rn(total, formula.alpha) + bias;
}

}  // namespace gemmsmith::cuda::router

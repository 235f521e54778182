// The limits come from random calls on Hopper: `bench/ordinary_calls.py --draw` with GEMMSMITH_VENDOR=0.
#include "backends/cuda/standing.hpp"

#include <algorithm>
#include <array>

#include "backends/cuda/common/device.hpp"
#include "backends/cuda/generic/candidates.hpp"
#include "backends/cuda/pipelined/candidates.hpp"
#include "backends/cuda/router/config.hpp"
#include "core/extent.hpp"

namespace gemmsmith::cuda {
namespace {

/// The library needs a pre-pass to unpack the weights, which only many tokens repay.
constexpr std::int64_t kTokensWorthUnpacking = 128;

bool lies_on_sectors(const Problem& problem) {
  return problem.batch == 1 &&
         std::ranges::all_of(std::array{problem.a, problem.b}, [](const Matrix& matrix) {
           return matrix.alignment == 16 && bytes_of(matrix.type, matrix.ld) % 32 == 0;
         });
}

/// Our tiles are made for weights of some width, and split a long K less far than the library's.
bool is_like_a_layer(const Problem& problem) {
  const bool is_router = problem.m <= 512 && problem.n >= 8 && problem.k >= 2048 && problem.k <= 8192;
  const bool may_be_narrow = (problem.m <= 8 || is_router) && problem.b.order == Order::col_major;
  return problem.k >= 256 && (problem.n >= 256 || may_be_narrow) &&
         problem.k <= std::max<std::int64_t>(16384, 8 * problem.n);
}

/// The library would need a second kernel for the activation.
bool saves_a_kernel(const Problem& problem) {
  const Activation activation = problem.epilogue.activation;
  return activation != Activation::none && activation != Activation::relu && activation != Activation::gelu &&
         problem.n >= 32 && problem.k <= 32768;
}

/// The library then falls back on old kernels, and a large product repays our pre-passes.
bool is_large_and_unaligned(const Problem& problem) {
  const auto is_unaligned = [&](const Matrix& matrix) { return alignment_class(matrix, problem.batch) < 16; };
  const std::int64_t products = saturating_fma(saturating_fma(problem.m, problem.n), problem.k);
  return std::ranges::any_of(std::array{problem.a, problem.b, problem.d}, is_unaligned) &&
         std::min({problem.m, problem.n, problem.k}) >= 128 &&
         saturating_fma(products, problem.batch) >= 1 << 28;
}

/// The library has slow kernels or none for INT8, FP4, and scales finer than a tensor's.
bool suits_library(const Problem& problem) {
  return (is_16bit(problem.b.type) || is_fp8(problem.b.type)) &&
         std::max(problem.a_scales.kind, problem.b_scales.kind) <= Scaling::tensor;
}

/// The library spends 5 us or more on most f32 products of several tokens, but multiplies faster once it has
/// begun. These limits come from timing both on random routers.
bool is_small_in_f32(const Problem& problem) {
  constexpr std::int64_t kMostProducts = 200'000'000;
  const bool few_tokens = problem.m <= 16;
  if (problem.k > 16384 || problem.n > 2048) return false;
  if (few_tokens && problem.n <= 512) return true;
  return problem.k >= 1024 && !problem.numerics.tf32 && router::is_aligned(problem) &&
         (few_tokens || problem.m * problem.n * problem.k <= kMostProducts);
}

/// The library reads no 4-bit weights, and no 8-bit ones beside wider tokens.
bool lacks_kernel(const Problem& problem) { return problem.weight_only() || is_4bit(problem.b.type); }

}  // namespace

bool keeps_up(const Problem& problem, const Solution& best, const Device& device) {
  // The library has no kernels for groups.
  if (problem.grouped()) return true;
  const bool packed = problem.b.order == Order::packed;
  const bool saves_unpacking = packed && problem.m < kTokensWorthUnpacking;
  if (const auto config = router::to_config(best))
    return saves_unpacking || (!config->serial && is_small_in_f32(problem));
  // Only Hopper's own kernels have been measured against the library's on the card that they are for.
  if (!is_hopper(device) || pipelined::to_config(best) || generic::to_config(best))
    return lacks_kernel(problem) || saves_unpacking;
  if (packed || !suits_library(problem) || is_large_and_unaligned(problem)) return true;
  return lies_on_sectors(problem) && (is_like_a_layer(problem) || saves_a_kernel(problem));
}

}  // namespace gemmsmith::cuda

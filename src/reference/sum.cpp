#include "reference/sum.hpp"

#include <algorithm>
#include <cmath>

#include "reference/encoding.hpp"

namespace gemmsmith::reference {
namespace {

/// FP8 sums are promoted to FP32 after this many products.
constexpr std::size_t kRunLength = 128;
/// The FP8 unit truncates every addend at this fraction of the largest.
constexpr double kNarrowLastPlace = 0x1p-13;
/// The unit aligns a subnormal by the least exponent, which lies up to three bits above its value.
constexpr double kSubnormalLoss = 8;
/// Additions beyond one a product: joining the parts of a split K, and applying block scales.
constexpr double kExtraSteps = 8;

/// What the bound needs to know of consecutive products.
struct Run {
  double count = 0;
  double sum = 0;
  double absolute = 0;
  double squares = 0;
  double lowest = 0;  ///< Of the sums at the ends of its parts, and 0.
  double highest = 0;

  void append(const Run& part) {
    count += part.count;
    sum += part.sum;
    absolute += part.absolute;
    squares += part.squares;
    lowest = std::min(lowest, sum);
    highest = std::max(highest, sum);
  }

  /// The size of a partial sum. The range covers stretches of K, and the norm covers interleaved subsets.
  [[nodiscard]] double peak() const { return highest - lowest + 2 * std::sqrt(squares); }
};

Run run_of(const double* a, const double* b, std::size_t count) {
  double sum = 0;
  double absolute = 0;
  double squares = 0;
#pragma omp simd reduction(+ : sum, absolute, squares)
  for (std::size_t i = 0; i < count; ++i) {
    const double product = a[i] * b[i];
    sum += product;
    absolute += std::abs(product);
    squares += product * product;
  }
  return {static_cast<double>(count), sum, absolute, squares, std::min(sum, 0.0), std::max(sum, 0.0)};
}

/// Truncation pulls each product toward zero. The errors add up as far as the signs agree, and otherwise
/// grow like a random walk.
class NarrowError {
 public:
  void add(const Run& run) {
    if (run.absolute == 0) return;
    const double last_place = kNarrowLastPlace * run.peak();
    const double drift = last_place * run.count * run.sum / run.absolute;
    drift_ += drift;
    scatter_ += 4 * run.count * last_place * last_place + drift * drift;
  }
  [[nodiscard]] double bound() const { return std::abs(drift_) + std::sqrt(scatter_); }

 private:
  double drift_ = 0;
  double scatter_ = 0;
};

}  // namespace

Accumulation accumulation_of(const Problem& problem, DeviceKind device) {
  const DType a = problem.a.type;
  const DType b = problem.b.type;
  const bool block_scaled = varies_along_k(problem.a_scales.kind) || varies_along_k(problem.b_scales.kind);
  if (a == DType::i8 && b == DType::i8 && !block_scaled) return {};
  if (a == DType::f64 && b == DType::f64) return {.step_error = 0x1p-52};

  Accumulation accumulation{.step_error = 0x1p-23};
  if (problem.numerics.tf32 && (a == DType::f32 || b == DType::f32)) accumulation.product_error = 0x1p-9;
  if (device != DeviceKind::cpu && is_fp8(a) && is_fp8(b))
    accumulation.narrow = problem.numerics.fast_accum ? NarrowSums::always : NarrowSums::promoted;
  if (device != DeviceKind::cpu && is_fp8(a) && b == DType::u4) accumulation.narrow = NarrowSums::subnormal;
  // An e2m1 times its block's scale is exact in bf16.
  if (problem.widens_weights() && is_16bit(problem.widened_type()) && b != DType::e2m1)
    accumulation.weights_round_to = problem.widened_type();
  return accumulation;
}

void Weights::find_roundings(const Accumulation& accumulation) {
  if (!accumulation.weights_round_to) return;
  roundings.resize(values.size());
  for (std::size_t i = 0; i < values.size(); ++i)
    roundings[i] = round_to(*accumulation.weights_round_to, values[i]) - values[i];
}

/// Whichever of the weights a kernel rounds, its error is a partial sum of the tokens times the roundings.
Bounded dot(std::span<const double> a, const Weights& b, const Accumulation& accumulation) {
  Bounded sum = dot(a, b.values, accumulation);
  if (!b.roundings.empty() && std::isfinite(sum.value))
    sum.bound += dot(a, b.roundings, {.product_error = 1}).bound;
  return sum;
}

Bounded dot(std::span<const double> a, std::span<const double> b, const Accumulation& accumulation) {
  Run whole;
  NarrowError narrow;
  const bool is_subnormal = accumulation.narrow == NarrowSums::subnormal;
  for (std::size_t first = 0; first < a.size(); first += kRunLength) {
    const Run run = run_of(&a[first], &b[first], std::min(kRunLength, a.size() - first));
    whole.append(run);
    if (accumulation.narrow == NarrowSums::promoted || is_subnormal) narrow.add(run);
  }
  if (!std::isfinite(whole.sum)) return {whole.sum, 0};
  if (accumulation.narrow == NarrowSums::always) narrow.add(whole);

  const double relative = (whole.count + kExtraSteps) * accumulation.step_error + accumulation.product_error;
  return {whole.sum, relative * whole.peak() + narrow.bound() * (is_subnormal ? kSubnormalLoss : 1)};
}

}  // namespace gemmsmith::reference

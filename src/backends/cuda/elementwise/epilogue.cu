#include <type_traits>

#include "backends/cuda/common/overlap.cuh"
#include "backends/cuda/elementwise/epilogue.hpp"
#include "gemmsmith/stages/common/formula.hpp"

namespace gemmsmith::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kRows = 4;

template <typename Real>
struct Job {
  stages::Formula<Real> formula;
  std::int64_t ld;  ///< Of the sums.
  std::int64_t batch_stride;
  std::uint32_t threads_across;  ///< For one row.
  std::uint32_t blocks_each;     ///< For one product of the batch.
};

/// What one load or store moves.
template <typename Element, int kWidth>
struct alignas(sizeof(Element) * kWidth) Vector {
  Element elements[kWidth];
};

/// A thread's share of D: a few rows of `kWidth` neighbouring columns. Each choice that the formula makes at
/// run time is made once for all of them.
template <typename Sum, typename Real, int kWidth>
struct Patch {
  using Values = Real[kRows][kWidth];

  const Job<Real>& job;
  const Sum* sums;
  std::uint32_t batch;
  std::int64_t first_row;
  std::int64_t column;
  const stages::Formula<Real>& formula = job.formula;

  /// Rows beyond M repeat the last.
  [[nodiscard]] GEMMSMITH_DEVICE std::int64_t row(int i) const {
    return min(first_row + i, formula.d.rows - 1);
  }

  template <typename Visit>
  GEMMSMITH_DEVICE static void for_each(Visit visit) {
#pragma unroll
    for (int i = 0; i < kRows * kWidth; ++i) visit(i / kWidth, i % kWidth);
  }

  /// `Formula::linear` of the sums from column `first` on.
  GEMMSMITH_DEVICE void load(Values& values, std::int64_t first) const {
    Vector<Sum, kWidth> loaded[kRows];
    Real factors[kRows];
    Real scales[kWidth];
    Real biases[kWidth];
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      loaded[i] = *reinterpret_cast<const Vector<Sum, kWidth>*>(sums + batch * job.batch_stride +
                                                                row(i) * job.ld + first);
      factors[i] = formula.row_factor(batch, row(i));
    }
#pragma unroll
    for (int j = 0; j < kWidth; ++j) {
      scales[j] = formula.b_scale.at(batch, first + j);
      biases[j] = formula.bias.template at<Real>(batch, first + j);
    }
    for_each([&](int i, int j) {
      values[i][j] = std::fma(static_cast<Real>(loaded[i].elements[j]) * factors[i], scales[j], biases[j]);
    });
    if (!formula.c_is_last) add_c(values, first);
  }

  GEMMSMITH_DEVICE void add_c(Values& values, std::int64_t first) const {
    if (formula.c.data == nullptr) return;
    for_each([&](int i, int j) { values[i][j] = formula.plus_c(values[i][j], batch, row(i), first + j); });
  }

  GEMMSMITH_DEVICE void activate(Values& values) const {
    formula.with_activation(
        [&](auto function) { for_each([&](int i, int j) { values[i][j] = function(values[i][j]); }); });
  }

  template <DType kType>
  GEMMSMITH_DEVICE void store_as(const Values& values) const {
    using Element = std::conditional_t<kType == DType::f32, float, std::uint16_t>;
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      Vector<Element, kWidth> out;
#pragma unroll
      for (int j = 0; j < kWidth; ++j) stages::store_element(out.elements, kType, j, values[i][j]);
      if (first_row + i >= formula.d.rows) return;
      *reinterpret_cast<Vector<Element, kWidth>*>(static_cast<Element*>(formula.d.data) +
                                                  formula.d.index(batch, first_row + i, column)) = out;
    }
  }

  GEMMSMITH_DEVICE void store(const Values& values) const {
    if (formula.d.type == DType::f32) return store_as<DType::f32>(values);
    if (formula.d.type == DType::f16) return store_as<DType::f16>(values);
    if (formula.d.type == DType::bf16) return store_as<DType::bf16>(values);
    if constexpr (kWidth == 1) {
      for_each([&](int i, int j) {
        if (first_row + i < formula.d.rows) formula.d.store(batch, first_row + i, column, values[i][j]);
      });
    }
  }
};

template <typename Sum, typename Real, int kWidth>
__global__ void __launch_bounds__(kThreads, sizeof(Real) == 4 ? 3 : 2)
    finish(const __grid_constant__ Job<Real> job, const Sum* sums) {
  const stages::Formula<Real>& formula = job.formula;
  const std::uint64_t thread = std::uint64_t{blockIdx.x % job.blocks_each} * kThreads + threadIdx.x;
  const Patch<Sum, Real, kWidth> patch{job, sums, blockIdx.x / job.blocks_each,
                                       static_cast<std::int64_t>(thread / job.threads_across * kRows),
                                       static_cast<std::int64_t>(thread % job.threads_across * kWidth)};
  admit_next_and_await_previous();
  if (patch.first_row >= formula.d.rows) return;
  Real values[kRows][kWidth];
  patch.load(values, patch.column);
  patch.activate(values);
  if (formula.gated()) {
    Real up[kRows][kWidth];
    patch.load(up, patch.column + formula.d.columns);
    patch.for_each([&](int i, int j) { values[i][j] *= up[i][j]; });
  }
  if (formula.c_is_last) patch.add_c(values, patch.column);
  if (formula.d_scale != nullptr) patch.for_each([&](int i, int j) { values[i][j] *= *formula.d_scale; });
  patch.store(values);
}

template <typename Sum, typename Real>
void launch_finish(const Problem& problem, const Operands& operands, const Scalars& scalars, const void* sums,
                   const Matrix& layout, cudaStream_t stream) {
  constexpr int kWide = std::is_same_v<Real, float> ? 4 : 1;
  const Matrix& d = problem.d;
  const std::int64_t columns = problem.output_columns();
  const bool wide =
      is_f32_or_16bit(d.type) && d.alignment == 16 && (columns | d.ld | d.batch_stride) % kWide == 0;
  const std::int64_t across = columns / (wide ? kWide : 1);
  const auto blocks =
      stages::ceil_div<std::int64_t>(stages::ceil_div<std::int64_t>(problem.m, kRows) * across, kThreads);
  const Job<Real> job{stages::make_formula<Real>(problem, operands, scalars), layout.ld, layout.batch_stride,
                      static_cast<std::uint32_t>(across), static_cast<std::uint32_t>(blocks)};
  launch_overlapped(wide ? finish<Sum, Real, kWide> : finish<Sum, Real, 1>, problem.batch * blocks, kThreads,
                    stream, job, static_cast<const Sum*>(sums));
}

}  // namespace

void launch_epilogue(const Problem& problem, const Operands& operands, const Scalars& scalars,
                     const void* sums, const Matrix& layout, cudaStream_t stream) {
  auto* launch = launch_finish<float, float>;
  if (layout.type == DType::f64) launch = launch_finish<double, double>;
  if (layout.type == DType::i32) {
    launch = problem.d.type == DType::i32 ? launch_finish<std::int32_t, double>
                                          : launch_finish<std::int32_t, float>;
  }
  launch(problem, operands, scalars, sums, layout, stream);
}

}  // namespace gemmsmith::cuda

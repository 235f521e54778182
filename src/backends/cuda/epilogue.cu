#include <algorithm>

#include "backends/cuda/epilogue.hpp"
#include "backends/cuda/overlap.cuh"
#include "gemmsmith/stages/formula.hpp"

namespace gemmsmith::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kRows = 4;

template <typename Real>
struct Job {
  stages::Formula<Real> formula;
  std::int64_t ld;  ///< Of the sums.
  std::int64_t batch_stride;
  std::uint32_t blocks_across;
  std::uint32_t blocks_down;
};

/// A thread takes one column of a few rows, and starts all its loads before the first store.
template <typename Sum, typename Real>
__global__ void __launch_bounds__(kThreads, 4)
    finish(const __grid_constant__ Job<Real> job, const Sum* sums) {
  const stages::Formula<Real>& formula = job.formula;
  const std::uint32_t strip = blockIdx.x / job.blocks_across;
  const std::uint32_t batch = strip / job.blocks_down;
  const std::int64_t first_row = std::int64_t{strip % job.blocks_down} * kRows;
  const std::int64_t column = std::int64_t{blockIdx.x % job.blocks_across} * blockDim.x + threadIdx.x;
  admit_next_and_await_previous();
  if (column >= formula.d.columns) return;
  const Sum* const from = sums + batch * job.batch_stride + first_row * job.ld + column;
  Sum own[kRows] = {};
  Sum up[kRows] = {};
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (first_row + i >= formula.d.rows) break;
    own[i] = from[i * job.ld];
    if (formula.gated()) up[i] = from[i * job.ld + formula.d.columns];
  }
#pragma unroll
  for (int i = 0; i < kRows; ++i) {
    if (first_row + i < formula.d.rows)
      formula.store(batch, first_row + i, column, static_cast<Real>(own[i]), static_cast<Real>(up[i]));
  }
}

template <typename Sum, typename Real>
void launch_finish(const Problem& problem, const Operands& operands, const Scalars& scalars, const void* sums,
                   const Matrix& layout, cudaStream_t stream) {
  const std::int64_t columns = problem.output_columns();
  const std::int64_t threads = std::min<std::int64_t>(kThreads, stages::round_up<std::int64_t>(columns, 32));
  const std::int64_t across = stages::ceil_div(columns, threads);
  const std::int64_t down = stages::ceil_div<std::int64_t>(problem.m, kRows);
  const Job<Real> job{stages::make_formula<Real>(problem, operands, scalars), layout.ld, layout.batch_stride,
                      static_cast<std::uint32_t>(across), static_cast<std::uint32_t>(down)};
  launch_overlapped(finish<Sum, Real>, problem.batch * down * across, static_cast<int>(threads), stream, job,
                    static_cast<const Sum*>(sums));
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

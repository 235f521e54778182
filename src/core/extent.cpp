#include "core/extent.hpp"

namespace gemmsmith {
namespace {

/// Unlike ceil_div, safe for any size that a caller may give.
std::int64_t blocks_in(std::int64_t size, std::int64_t block) {
  return size / block + (size % block > 0 ? 1 : 0);
}

Extent matrix_extent(const Matrix& matrix, std::int64_t rows, std::int64_t columns, std::int64_t batch) {
  return {matrix.type, matrix.order, rows, columns, matrix.ld, batch, matrix.batch_stride};
}

Extent scales_extent(const Problem& problem, bool weights) {
  const Scales& scales = weights ? problem.b_scales : problem.a_scales;
  const std::int64_t lines = weights ? problem.n : problem.m;
  if (scales.kind == Scaling::none) return {};
  if (!varies_along_k(scales.kind)) {
    const std::int64_t rows = scales.kind == Scaling::rowwise ? lines : 1;
    return {DType::f32, Order::row_major, rows, 1, 1, problem.batch, scales.batch_stride};
  }
  return {.type = scale_type(scales.kind),
          .order = scales.order,
          .rows = blocks_in(lines, scale_block_lines(scales.kind, weights)),
          .columns = blocks_in(problem.k, scale_block_k(scales.kind)),
          .ld = scales.ld,
          .batch = problem.batch,
          .batch_stride = scales.batch_stride};
}

}  // namespace

std::int64_t Extent::matrix_elements() const {
  if (order == Order::packed || rows == 0 || columns == 0) return 0;
  return saturating_fma(runs() - 1, ld, run_length());
}

std::int64_t Extent::elements() const {
  const std::int64_t one = matrix_elements();
  return one == 0 || batch == 0 ? 0 : saturating_fma(batch - 1, batch_stride, one);
}

Extent extent_of(const Problem& problem, Operand operand) {
  const Epilogue& epilogue = problem.epilogue;
  switch (operand) {
    case Operand::a: return matrix_extent(problem.a, problem.m, problem.k, problem.batch);
    case Operand::b: return matrix_extent(problem.b, problem.k, problem.n, problem.batch);
    case Operand::c:
      return epilogue.reads_c ? matrix_extent(problem.c, problem.m, problem.n, problem.batch) : Extent{};
    case Operand::d: return matrix_extent(problem.d, problem.m, problem.output_columns(), problem.batch);
    case Operand::bias:
      if (!epilogue.has_bias) return {};
      return {epilogue.bias_type, Order::row_major,          1, problem.n, problem.n,
              problem.batch,      epilogue.bias_batch_stride};
    default: return scales_extent(problem, operand == Operand::b_scales);
  }
}

int alignment_class(const Matrix& matrix, std::int64_t batch) {
  if (matrix.order == Order::packed) return 16;
  const auto low_bytes = [&](std::int64_t stride) { return bytes_of(matrix.type, stride % 32); };
  const std::int64_t all =
      matrix.alignment | 16 | low_bytes(matrix.ld) | (batch > 1 ? low_bytes(matrix.batch_stride) : 0);
  return static_cast<int>(all & -all);
}

}  // namespace gemmsmith

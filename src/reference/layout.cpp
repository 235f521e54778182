#include "reference/layout.hpp"

namespace gemmsmith::reference {
namespace {

Layout layout_of(const Matrix& matrix, std::int64_t rows, std::int64_t columns, std::int64_t batch) {
  const bool by_rows = matrix.order == Order::row_major;
  return {.type = matrix.type,
          .by_rows = by_rows,
          .lines = by_rows ? rows : columns,
          .length = by_rows ? columns : rows,
          .ld = matrix.ld,
          .batches = matrix.batch_stride == 0 && batch > 0 ? 1 : batch,
          .batch_stride = matrix.batch_stride};
}

Layout row_layout(DType type, std::int64_t length, std::int64_t batch_stride, std::int64_t batch) {
  return layout_of({.type = type, .ld = length, .batch_stride = batch_stride}, 1, length, batch);
}

/// `block_lines` lines share a scale under Scaling::block.
Layout layout_of(const Problem& problem, const Scales& scales, std::int64_t lines, std::int64_t block_lines) {
  const auto blocks = [&](DType type, std::int64_t rows) {
    const std::int64_t block_k = scale_block_k(scales.kind);
    return layout_of(
        {.type = type, .order = scales.order, .ld = scales.ld, .batch_stride = scales.batch_stride}, rows,
        (problem.k + block_k - 1) / block_k, problem.batch);
  };
  switch (scales.kind) {
    case Scaling::tensor: return row_layout(DType::f32, 1, scales.batch_stride, problem.batch);
    case Scaling::rowwise: return row_layout(DType::f32, lines, scales.batch_stride, problem.batch);
    case Scaling::block: return blocks(DType::f32, (lines + block_lines - 1) / block_lines);
    case Scaling::mx: return blocks(DType::e8m0, lines);
    case Scaling::nv: return blocks(DType::e4m3, lines);
    case Scaling::none: break;
  }
  return {};
}

}  // namespace

Layout layout_of(const Problem& problem, Role role) {
  const Epilogue& epilogue = problem.epilogue;
  switch (role) {
    case Role::a: return layout_of(problem.a, problem.m, problem.k, problem.batch);
    case Role::b: return layout_of(problem.b, problem.k, problem.n, problem.batch);
    case Role::c:
      return epilogue.reads_c ? layout_of(problem.c, problem.m, problem.n, problem.batch) : Layout{};
    case Role::d: return layout_of(problem.d, problem.m, problem.output_columns(), problem.batch);
    case Role::a_scales: return layout_of(problem, problem.a_scales, problem.m, 1);
    case Role::b_scales: return layout_of(problem, problem.b_scales, problem.n, 128);
    case Role::bias:
      if (!epilogue.has_bias) break;
      return row_layout(epilogue.bias_type, problem.n, epilogue.bias_batch_stride, problem.batch);
  }
  return {};
}

Problem with_plain_weights(Problem problem) {
  if (problem.b.order != Order::packed) return problem;
  const bool shared = problem.b.batch_stride == 0;
  problem.b.order = Order::col_major;
  problem.b.ld = with_dense_strides(problem).b.ld;
  problem.b.batch_stride = shared ? 0 : problem.n * problem.b.ld;
  return problem;
}

}  // namespace gemmsmith::reference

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

}  // namespace

Layout layout_of(const Problem& problem, Operand operand) {
  const OperandInfo& info = info_of(operand);
  if (!info.is_used(problem)) return {};
  const auto [type, order, rows, columns, ld, batch, batch_stride] = info.extent(problem);
  if (info.scales != nullptr && !varies_along_k(info.scales_in(problem).kind))
    return layout_of({.type = type, .ld = rows, .batch_stride = batch_stride}, 1, rows, batch);
  return layout_of({type, order, ld, batch_stride}, rows, columns, batch);
}

Problem with_plain_weights(Problem problem) {
  if (problem.b.order != Order::packed) return problem;
  for (const Operand operand : {Operand::b, Operand::down}) {
    const OperandInfo& info = info_of(operand);
    if (!info.is_used(problem)) continue;
    Matrix& weights = info.matrix(problem);
    weights.order = Order::col_major;
    weights.ld = info.matrix_in(with_dense_strides(problem)).ld;
    if (weights.batch_stride != 0) weights.batch_stride = info.extent(problem).columns * weights.ld;
  }
  return problem;
}

}  // namespace gemmsmith::reference

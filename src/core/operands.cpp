#include "core/operands.hpp"

#include <algorithm>

#include "core/refuse.hpp"

namespace gemmsmith {
namespace {

/// Unlike ceil_div, this is safe for any size that a caller may give.
std::int64_t blocks_in(std::int64_t size, std::int64_t block) {
  return block == 0 ? 1 : size / block + (size % block > 0 ? 1 : 0);
}

Extent matrix_extent(const Problem& problem, const Matrix& matrix, std::int64_t rows, std::int64_t columns) {
  return {matrix.type, matrix.order, rows, columns, matrix.ld, problem.batch, matrix.batch_stride};
}

Extent scales_extent(const Problem& problem, const Scales& scales, std::int64_t rows, int block_rows) {
  const bool is_matrix = varies_along_k(scales.kind);
  return {.type = scale_type(scales.kind),
          .order = is_matrix ? scales.order : Order::row_major,
          .rows = blocks_in(rows, block_rows),
          .columns = blocks_in(problem.k, scale_block_k(scales.kind)),
          .ld = is_matrix ? scales.ld : 1,
          .batch = problem.batch,
          .batch_stride = scales.batch_stride};
}

Extent bias_extent(const Problem& problem) {
  const Epilogue& epilogue = problem.epilogue;
  const Matrix row{.type = epilogue.bias_type, .ld = problem.n, .batch_stride = epilogue.bias_batch_stride};
  return matrix_extent(problem, row, 1, problem.n);
}

Extent one_float(const Problem& /*problem*/) { return {.rows = 1, .columns = 1, .ld = 1}; }
bool always(const Problem& /*problem*/) { return true; }

using P = const Problem&;

}  // namespace

#define GEMMSMITH_OPERAND(member) \
  .operand = Operand::member, .name = #member, .offset = offsetof(Operands, member)

constinit const std::array<OperandInfo, kOperandCount> kOperands = std::to_array<OperandInfo>({
    {GEMMSMITH_OPERAND(a), .is_used = always, .extent = [](P p) { return matrix_extent(p, p.a, p.m, p.k); },
     .matrix = &Problem::a},
    {GEMMSMITH_OPERAND(b), .is_used = always, .extent = [](P p) { return matrix_extent(p, p.b, p.k, p.n); },
     .matrix = &Problem::b},
    {GEMMSMITH_OPERAND(c), .is_used = [](P p) { return p.epilogue.reads_c; },
     .extent = [](P p) { return matrix_extent(p, p.c, p.m, p.adds_c_last() ? p.output_columns() : p.n); },
     .matrix = &Problem::c, .need = Need::unless_beta_is_zero},
    {GEMMSMITH_OPERAND(d), .is_used = always,
     .extent = [](P p) { return matrix_extent(p, p.d, p.m, p.output_columns()); }, .matrix = &Problem::d},
    {GEMMSMITH_OPERAND(bias), .is_used = [](P p) { return p.epilogue.has_bias; }, .extent = bias_extent},
    {GEMMSMITH_OPERAND(a_scales), .is_used = [](P p) { return p.a_scales.kind != Scaling::none; },
     .extent = [](P p) { return scales_extent(p, p.a_scales, p.m, format_of(p.a_scales.kind).block_tokens); },
     .scales = &Problem::a_scales},
    {GEMMSMITH_OPERAND(b_scales), .is_used = [](P p) { return p.b_scales.kind != Scaling::none; },
     .extent =
         [](P p) { return scales_extent(p, p.b_scales, p.n, format_of(p.b_scales.kind).block_channels); },
     .scales = &Problem::b_scales},
    {GEMMSMITH_OPERAND(a_global_scale),
     .is_used = [](P p) { return format_of(p.a_scales.kind).has_global_scale; }, .extent = one_float,
     .need = Need::optional},
    {GEMMSMITH_OPERAND(b_global_scale),
     .is_used = [](P p) { return format_of(p.b_scales.kind).has_global_scale; }, .extent = one_float,
     .need = Need::optional},
    {GEMMSMITH_OPERAND(d_scale), .is_used = [](P p) { return p.epilogue.scales_d; }, .extent = one_float},
    {GEMMSMITH_OPERAND(gain), .is_used = [](P p) { return p.prologue.normalizes; },
     .extent = [](P p) { return matrix_extent(p, {.type = p.prologue.gain_type, .ld = p.k}, 1, p.k); }},
    {GEMMSMITH_OPERAND(static_scale), .is_used = [](P p) { return p.prologue.static_scale; },
     .extent = one_float},
});

Extent extent_of(const Problem& problem, Operand operand) {
  const OperandInfo& info = info_of(operand);
  return info.is_used(problem) ? info.extent(problem) : Extent{};
}

std::size_t offset_of_operand(std::string_view name) {
  const auto* const info = std::ranges::find(kOperands, name, &OperandInfo::name);
  if (info == kOperands.end()) refuse("{} is no member of Operands", excerpt(name));
  return info->offset;
}

}  // namespace gemmsmith

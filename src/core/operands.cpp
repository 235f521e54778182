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
  return {.type = scale_type(scales),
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

/// Groups share one matrix of tokens.
Extent of_tokens(const Problem& problem, Extent extent) {
  extent.batch = problem.token_batch();
  return extent;
}

Extent weight_scales_extent(const Problem& problem) {
  const int block = format_of(problem.b_scales.kind).block_channels;
  const bool has_halves =
      problem.routed() && problem.experts.gated() && !problem.experts.interleaved && block > 1;
  Extent extent = scales_extent(problem, problem.b_scales, has_halves ? problem.n / 2 : problem.n, block);
  if (has_halves) extent.rows *= 2;
  return extent;
}

Extent down_scales_extent(const Problem& layer) {
  const Scales& scales = layer.experts.down_scales;
  return scales_extent({.k = layer.hidden_columns(), .batch = layer.batch}, scales, layer.k,
                       format_of(scales.kind).block_channels);
}

Extent dense_extent(DType type, std::int64_t rows, std::int64_t columns) {
  return {.type = type, .rows = rows, .columns = columns, .ld = columns};
}

Extent groups_extent(const Problem& problem) {
  if (problem.routed())
    return dense_extent(DType::i32, problem.m,
                        saturating_fma(problem.experts.top, problem.experts.wide_ids ? 2 : 1));
  return dense_extent(DType::i32, 1, problem.grouping == Grouping::row_ids ? problem.m : problem.batch);
}

Extent as_zero_points(Extent scales) {
  scales.type = DType::i8;
  return scales;
}

Extent global_scales_extent(const Problem& problem) {
  return dense_extent(DType::f32, 1, problem.grouped() ? problem.batch : 1);
}

Extent one_float(const Problem& /*problem*/) { return {.rows = 1, .columns = 1, .ld = 1}; }
bool always(const Problem& /*problem*/) { return true; }

using P = const Problem&;

}  // namespace

#define GEMMSMITH_OPERAND(member) \
  .operand = Operand::member, .name = #member, .offset = offsetof(Operands, member)
// NOLINTNEXTLINE(bugprone-macro-parentheses): a member's name takes none.
#define GEMMSMITH_FIELD(member) [](Problem& p) -> auto& { return p.member; }

constinit const std::array<OperandInfo, kOperandCount> kOperands = std::to_array<OperandInfo>({
    {GEMMSMITH_OPERAND(a), .is_used = always,
     .extent = [](P p) { return of_tokens(p, matrix_extent(p, p.a, p.m, p.k)); },
     .matrix = GEMMSMITH_FIELD(a)},
    {GEMMSMITH_OPERAND(b), .is_used = always, .extent = [](P p) { return matrix_extent(p, p.b, p.k, p.n); },
     .matrix = GEMMSMITH_FIELD(b)},
    {GEMMSMITH_OPERAND(c), .is_used = [](P p) { return p.epilogue.reads_c; },
     .extent =
         [](P p) {
           return of_tokens(p, matrix_extent(p, p.c, p.m, p.adds_c_last() ? p.output_columns() : p.n));
         },
     .matrix = GEMMSMITH_FIELD(c), .need = Need::unless_beta_is_zero},
    {GEMMSMITH_OPERAND(d), .is_used = always,
     .extent = [](P p) { return of_tokens(p, matrix_extent(p, p.d, p.m, p.output_columns())); },
     .matrix = GEMMSMITH_FIELD(d)},
    {GEMMSMITH_OPERAND(bias), .is_used = [](P p) { return p.epilogue.has_bias; }, .extent = bias_extent},
    {GEMMSMITH_OPERAND(a_scales), .is_used = [](P p) { return p.a_scales.kind != Scaling::none; },
     .extent =
         [](P p) {
           return of_tokens(p, scales_extent(p, p.a_scales, p.m, format_of(p.a_scales.kind).block_tokens));
         },
     .scales = GEMMSMITH_FIELD(a_scales)},
    {GEMMSMITH_OPERAND(b_scales), .is_used = [](P p) { return p.b_scales.kind != Scaling::none; },
     .extent = weight_scales_extent, .scales = GEMMSMITH_FIELD(b_scales)},
    {GEMMSMITH_OPERAND(a_global_scale),
     .is_used = [](P p) { return format_of(p.a_scales.kind).has_global_scale; }, .extent = one_float,
     .need = Need::optional},
    {GEMMSMITH_OPERAND(b_global_scale),
     .is_used = [](P p) { return format_of(p.b_scales.kind).has_global_scale; },
     .extent = global_scales_extent, .need = Need::optional},
    {GEMMSMITH_OPERAND(d_scale), .is_used = [](P p) { return p.epilogue.scales_d; }, .extent = one_float},
    {GEMMSMITH_OPERAND(gain), .is_used = [](P p) { return p.prologue.normalizes; },
     .extent = [](P p) { return dense_extent(p.prologue.gain_type, 1, p.k); }},
    {GEMMSMITH_OPERAND(static_scale), .is_used = [](P p) { return p.prologue.static_scale; },
     .extent = one_float},
    {GEMMSMITH_OPERAND(groups), .is_used = [](P p) { return p.grouped(); }, .extent = groups_extent},
    {GEMMSMITH_OPERAND(router_weights), .is_used = [](P p) { return p.routed(); },
     .extent = [](P p) { return dense_extent(p.experts.router_type, p.m, p.experts.top); }},
    {GEMMSMITH_OPERAND(expert_map), .is_used = [](P p) { return p.routed() && p.experts.mapped_ids != 0; },
     .extent = [](P p) { return dense_extent(DType::i32, 1, p.experts.mapped_ids); }},
    {GEMMSMITH_OPERAND(down), .is_used = [](P p) { return p.routed(); },
     .extent = [](P p) { return matrix_extent(p, p.experts.down, p.hidden_columns(), p.k); },
     .matrix = GEMMSMITH_FIELD(experts.down)},
    {GEMMSMITH_OPERAND(down_scales),
     .is_used = [](P p) { return p.routed() && p.experts.down_scales.kind != Scaling::none; },
     .extent = down_scales_extent, .scales = GEMMSMITH_FIELD(experts.down_scales)},
    {GEMMSMITH_OPERAND(down_bias), .is_used = [](P p) { return p.routed() && p.experts.has_down_bias; },
     .extent =
         [](P p) {
           return matrix_extent(p, {.type = p.epilogue.bias_type, .ld = p.k, .batch_stride = p.k}, 1, p.k);
         }},
    {GEMMSMITH_OPERAND(hidden_scale), .is_used = [](P p) { return p.routed() && p.experts.static_scale; },
     .extent = one_float},
    {GEMMSMITH_OPERAND(b_zero_points), .is_used = [](P p) { return p.b_scales.has_zero_points; },
     .extent = [](P p) { return as_zero_points(weight_scales_extent(p)); }},
    {GEMMSMITH_OPERAND(down_zero_points),
     .is_used = [](P p) { return p.routed() && p.experts.down_scales.has_zero_points; },
     .extent = [](P p) { return as_zero_points(down_scales_extent(p)); }},
    {GEMMSMITH_OPERAND(down_global_scale),
     .is_used = [](P p) { return p.routed() && format_of(p.experts.down_scales.kind).has_global_scale; },
     .extent = global_scales_extent, .need = Need::optional},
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

#include "backends/cuda/generic/setup.hpp"

#include "backends/cuda/common/division.hpp"
#include "backends/cuda/prepass/staging.hpp"

namespace gemmsmith::cuda::generic {
namespace {

Input make_input(const Problem& problem, const Operands& operands, Side side,
                 const experts::ScaleColumns& scale_lines) {
  Source source = make_source(problem, operands, side);
  source.scale_lines = scale_lines;
  return {.source = source,
          .route = route_for(problem, side),
          .line_bytes = bytes_of(source.lines.type, source.lines.line_stride()),
          .block_scales = stages::make_block_scale_view(
              side == Side::a ? operands.a_scales : operands.b_scales, scales_of(problem, side))};
}

}  // namespace

Arithmetic arithmetic_for(const Problem& problem) {
  const DType a = problem.a.type;
  const DType b = problem.b.type;
  if (a == DType::f64) return Arithmetic::f64;
  if (a == DType::i8) return Arithmetic::i8;
  // Not by type, since restaging widens FP8 and leaves its scales.
  if (problem.a_scales.kind == Scaling::block) return Arithmetic::f16_blocks;
  if (is_fp8(a))
    return b == DType::u4 && problem.widened_type() == DType::bf16 ? Arithmetic::bf16 : Arithmetic::f16;
  if (a == DType::f32 || b == DType::f32) return problem.numerics.tf32 ? Arithmetic::tf32 : Arithmetic::f32;
  if (a != DType::f16 && b != DType::f16) return Arithmetic::bf16;
  if (a == b || (problem.weight_only() && problem.b_scales.kind != Scaling::mx)) return Arithmetic::f16;
  // f16 with bf16 or with mx scales: TF32 has the fraction of the one and the range of the other.
  return Arithmetic::tf32;
}

Route route_for(const Problem& problem, Side side) {
  const Lines lines = lines_of(problem, side);
  const bool aligned =
      matrix_of(problem, side).alignment >= kChunkBytes && lines.strides_divide_by(kChunkBits);
  if (!aligned || lines.type != operand_type(arithmetic_for(problem))) return Route::converted;
  if (lines.runs_along_k()) return Route::copied;
  const bool halves_aligned = !problem.gated() || problem.output_columns() % 8 == 0;
  const bool turns = side == Side::b && lines.layout == Layout::line_major && is_16bit(lines.type);
  return turns && halves_aligned ? Route::transposed : Route::converted;
}

Problem staged_form(const Problem& problem) {
  const DType type = operand_type(arithmetic_for(problem));
  Problem staged = problem;
  for (const Side side : {Side::a, Side::b}) {
    const bool reachable = is_16bit(type) || matrix_of(problem, side).type == type;
    if (reachable && route_for(problem, side) == Route::converted) {
      staged = with_staged_input(staged, side, type, k_major_order(side));
    }
  }
  return staged;
}

std::optional<stages::Schedule> schedule_for(const Problem& problem, const Config& config,
                                             const Device& device) {
  if (problem.grouped() && config.restaged) return std::nullopt;
  const Tile& tile = config.tile;
  return divide(problem, {tile.m, tile.n, step_length(arithmetic_for(problem)), tile.resident},
                {config.split_k, config.stream_k}, device);
}

std::size_t workspace_bytes(const Problem& problem, const Tile& tile, const stages::Schedule& schedule) {
  if (problem.grouped()) return experts::RowTiles::workspace_bytes(schedule);
  if (schedule.slots() == 0) return 0;
  return kWorkspaceCounterBytes +
         std::size_t{schedule.slots()} * tile.m * tile.n * sum_bytes(arithmetic_for(problem));
}

Params make_params(const experts::Product& product, const stages::Schedule& schedule,
                   const Operands& operands, const Scalars& scalars, Workspace workspace) {
  const Problem& problem = product.problem;
  return {.a = make_input(problem, operands, Side::a, {}),
          .b = make_input(problem, operands, Side::b, product.scale_columns()),
          .schedule = stages::Dealer(schedule),
          .row_tiles = experts::RowTiles::in(workspace, problem),
          .formula = stages::make_formula<float>(problem, operands, scalars),
          .wide_formula = stages::make_formula<double>(problem, operands, scalars),
          .arrivals = workspace.counters,
          .partial_sums = workspace.data()};
}

}  // namespace gemmsmith::cuda::generic

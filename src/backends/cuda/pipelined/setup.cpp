#include "backends/cuda/pipelined/setup.hpp"

#include <algorithm>

#include "backends/cuda/prepass/staging.hpp"
#include "gemmsmith/stages/sm90/fit.hpp"

namespace gemmsmith::cuda::pipelined {
namespace {

bool can_copy(const Problem& problem, Side side) {
  const Matrix& matrix = matrix_of(problem, side);
  const bool in_order = matrix.order == Order::packed || matrix.order == k_major_order(side);
  return in_order && matrix.alignment >= kChunkBytes && lines_of(problem, side).strides_divide_by(kChunkBits);
}

/// The type that an input has in shared memory.
DType copied_type(const Problem& problem, Side side, Math math) {
  const DType own = matrix_of(problem, side).type;
  const bool keeps = math != Math::half && (side == Side::b || !traits_of(math).dequantizes);
  if (keeps || bits_of(own) > 8 || problem.a.type == DType::i8) return own;
  // f16 holds every NVFP4 weight, but not every MXFP4 one.
  return problem.widens_weights() && problem.b_scales.kind != Scaling::mx ? problem.widened_type()
                                                                          : DType::bf16;
}

Input describe(const Problem& problem, Side side, const void* data) {
  const Lines lines = lines_of(problem, side);
  const auto bytes = [&](std::int64_t elements) {
    return static_cast<std::uint32_t>(bytes_of(lines.type, elements));
  };
  const std::int64_t panel = panel_elements(lines.type);
  return {.data = static_cast<const std::uint8_t*>(data),
          .batch_stride = bytes_of(lines.type, lines.batch_stride),
          .line_stride = bytes(lines.line_stride()),
          .panel_stride = bytes(lines.index(0, 0, panel)),
          .length = bytes(lines.layout == Layout::packed ? stages::round_up(problem.k, panel) : problem.k)};
}

Columns columns_of(const Problem& problem, const Tile& tile) {
  const auto n = static_cast<std::int32_t>(problem.n);
  return problem.gated() ? Columns{tile.n / 2, n / 2, {n / 2, n}} : Columns{tile.n, tile.n / 2, {n, n}};
}

bool lies_in_quads(const Matrix& matrix, const void* data) {
  return reinterpret_cast<std::uintptr_t>(data) % bytes_of(matrix.type, 4) == 0 &&
         (matrix.ld | matrix.batch_stride) % 4 == 0;
}

bool finishes_in_quads(const Problem& problem, const stages::Formula<float>& formula) {
  const void* const c = formula.c.data;
  return problem.output_columns() % 4 == 0 && formula.d_scale == nullptr && is_f32_or_16bit(problem.d.type) &&
         lies_in_quads(problem.d, formula.d.data) &&
         (c == nullptr || (is_16bit(problem.c.type) && lies_in_quads(problem.c, c)));
}

}  // namespace

Problem staged_form(const Problem& problem, Math math) {
  Problem staged = problem;
  for (const Side side : {Side::a, Side::b}) {
    const Matrix& matrix = matrix_of(problem, side);
    const DType type = copied_type(problem, side, math);
    const bool needs_packing = is_4bit(type) && side == Side::b;
    const bool is_ready =
        type == matrix.type && can_copy(problem, side) && (!needs_packing || matrix.order == Order::packed);
    if (!is_ready && !problem.grouped())
      staged = with_staged_input(staged, side, type, needs_packing ? Order::packed : k_major_order(side));
  }
  return staged;
}

const char* obstacle(const Problem& problem, Math math) {
  if (problem.routed()) {
    const char* const reason = obstacle(up_product(problem), math);
    return reason != nullptr ? reason : obstacle(down_product(problem), math);
  }
  const bool is_e4m3 = problem.a.type == DType::e4m3 && problem.b.type == DType::e4m3;
  if (!stages::multiplies(math, problem) || (math == Math::fp8 ? !is_e4m3 : stages::block_scaled(problem)))
    return "it multiplies other types";
  if (problem.d.type == DType::i32) return "it cannot write this type";
  const bool ends_on_chunk =
      bytes_of(problem.a.type, problem.k) % kChunkBytes == 0 &&
      (problem.b.order == Order::packed || bytes_of(problem.b.type, problem.k) % kChunkBytes == 0);
  if (problem.k == 0 || !ends_on_chunk) return "K must be a multiple of 16 bytes, and not 0";
  if (!can_copy(problem, Side::a) || !can_copy(problem, Side::b))
    return "its inputs must be contiguous along K, and aligned to 16 bytes";
  const std::int64_t longest = std::max({problem.m, problem.k, problem.a.ld, problem.b.ld});
  if (problem.n >= (1 << 22) || longest >= (1 << 29) || !stages::scales_have_short_offsets(problem))
    return "the problem is too large";
  return nullptr;
}

std::optional<stages::Schedule> schedule_for(const Problem& problem, const Config& config,
                                             const Device& device) {
  const Tile& tile = config.tile();
  if (problem.numerics.batch_invariant && tile.warps_k > 1) return std::nullopt;
  return divide(
      problem,
      {.m = tile.m, .n = tile.n, .k = tile.step_k(), .counters = tile.windows(), .splits_last_wave = true},
      config.division, device);
}

std::size_t workspace_bytes(const Problem& problem, const Tile& tile, const stages::Schedule& schedule) {
  if (problem.grouped()) return experts::RowTiles::workspace_bytes(schedule);
  if (schedule.slots() == 0) return 0;
  return kWorkspaceCounterBytes + std::size_t{schedule.slots()} * tile.m * tile.n * sizeof(float);
}

Params make_params(const experts::Product& product, const Tile& tile, const stages::Schedule& schedule,
                   const Operands& operands, const Scalars& scalars, Workspace workspace) {
  const Problem& problem = product.problem;
  const stages::Formula<float> formula = stages::make_formula(problem, operands, scalars);
  const bool has_line_scales = problem.b_scales.kind != Scaling::none;
  return {.a = describe(problem, Side::a, operands.a),
          .b = describe(problem, Side::b, operands.b),
          .columns = columns_of(problem, tile),
          .form = {problem.a.type == DType::f16, problem.b.type == DType::i8},
          .line_scales = stages::make_line_scales(problem, has_line_scales ? operands.b_scales : nullptr,
                                                  operands.b_zero_points),
          .scale_lines = product.scale_columns(),
          .token_scales = stages::make_block_scale_view(
              stages::block_scaled(problem) ? operands.a_scales : nullptr, problem.a_scales),
          .schedule = stages::Dealer(schedule),
          .row_tiles = experts::RowTiles::in(workspace, problem),
          .formula = formula,
          .in_quads = finishes_in_quads(problem, formula),
          .is_bare =
              formula.c.data == nullptr && formula.activation == Activation::none && is_16bit(problem.d.type),
          .arrivals = workspace.counters,
          .partial_sums = workspace.data()};
}

}  // namespace gemmsmith::cuda::pipelined

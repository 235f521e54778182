#include "backends/cuda/prepass/staging.hpp"

#include <algorithm>

#include "backends/backend.hpp"
#include "core/operands.hpp"
#include "gemmsmith/error.hpp"

namespace gemmsmith::cuda {
namespace {

using Pass = Staging::Pass;

Lines scale_lines(const Problem& problem, Side side) {
  const Extent extent = extent_of(problem, side == Side::a ? Operand::a_scales : Operand::b_scales);
  const bool shared = extent.batch == 1 || extent.batch_stride == 0;
  return {.type = extent.type,
          .layout = extent.order == Order::row_major ? Layout::k_major : Layout::line_major,
          .count = extent.rows,
          .length = extent.columns,
          .ld = extent.ld,
          .batches = shared ? 1 : extent.batch,
          .batch_stride = shared ? 0 : extent.batch_stride};
}

/// What is left of a scaling once the input has been dequantised.
Scales after_widening(const Scales& scales) {
  if (stages::scales_sums(scales)) return {.kind = scales.kind, .batch_stride = scales.batch_stride};
  return {scales.kind == Scaling::nv ? Scaling::tensor : Scaling::none};
}

bool folds_scales(const Problem& original, const Problem& staged, Side side) {
  return dequantizes(original, side) && matrix_of(staged, side).type != matrix_of(original, side).type;
}

std::vector<Pass> passes_between(const Problem& original, const Problem& staged) {
  std::vector<Pass> passes;
  for (const Side side : {Side::b, Side::a}) {
    const Scales& before = scales_of(original, side);
    const Scales& after = scales_of(staged, side);
    if (matrix_of(original, side) != matrix_of(staged, side)) {
      passes.push_back({side, false, lines_of(original, side), lines_of(staged, side)});
    }
    if (folds_scales(original, staged, side)) {
      const bool loses_batches = scale_lines(original, side).batches > passes.back().to.batches;
      if (after != after_widening(before) || loses_batches) {
        throw Unsupported("restaging multiplies block scales in, and leaves only those of the sums");
      }
    } else if (before != after) {
      if (before.kind != after.kind || !varies_along_k(after.kind)) {
        throw Unsupported("restaging can only reorder scales that vary along K");
      }
      passes.push_back({side, true, scale_lines(original, side), scale_lines(staged, side)});
    }
  }
  return passes;
}

const void*& pointer_to(Operands& operands, Side side, bool scales) {
  if (scales) return side == Side::a ? operands.a_scales : operands.b_scales;
  return side == Side::a ? operands.a : operands.b;
}

}  // namespace

Problem with_staged_input(Problem problem, Side side, DType type, Order order) {
  const Lines lines = lines_of(problem, side);
  Matrix& matrix = side == Side::a ? problem.a : problem.b;
  bool shared = lines.batches == 1;
  if (dequantizes(problem, side) && type != matrix.type) {
    Scales& scales = side == Side::a ? problem.a_scales : problem.b_scales;
    shared = shared && scale_lines(problem, side).batches == 1;
    scales = after_widening(scales);
  }
  matrix = {.type = type, .order = order, .batch_stride = shared ? 0 : 1};
  if (order != Order::packed) {
    const bool k_major = order == k_major_order(side);
    matrix.ld = stages::round_up(k_major ? lines.length : lines.count, panel_elements(type));
    matrix.batch_stride *= matrix.ld * (k_major ? lines.count : lines.length);
  }
  if (side == Side::b) problem.constant_weights = false;
  return problem;
}

double restaging_traffic(const Problem& original, const Problem& staged) {
  double bits = 0;
  for (const Pass& pass : passes_between(original, staged)) {
    const auto elements = static_cast<double>(pass.to.batches * pass.to.count * pass.to.length);
    bits += elements * (bits_of(pass.from.type) + bits_of(pass.to.type));
  }
  return bits / 8;
}

Staging::Staging(const Problem& original, const Problem& staged, std::size_t reserved)
    : original_(original),
      passes_(passes_between(original, staged)),
      workspace_bytes_(std::max(reserved, kWorkspaceCounterBytes)) {
  for (Pass& pass : passes_) {
    if (!can_convert(pass.from, pass.to))
      throw Unsupported("restaging cannot make this change of type or strides");
    pass.offset = stages::round_up(workspace_bytes_, kWorkspaceAlignment);
    workspace_bytes_ = pass.offset + stages::round_up<std::size_t>(pass.to.bytes(), kWorkspaceAlignment);
  }
}

Conversion Staging::conversion(const Pass& pass, const Operands& operands, void* workspace) const {
  void* const result = static_cast<std::byte*>(workspace) + pass.offset;
  if (!pass.scales) return plan_conversion(make_source(original_, operands, pass.side), pass.to, result);
  // Scales are so few that only latency counts, and this way has no trip through shared memory.
  const void* const scales = pass.side == Side::a ? operands.a_scales : operands.b_scales;
  return plan_element_copy(make_source(pass.from, scales), pass.to, result);
}

Operands Staging::staged_operands(Operands operands, void* workspace) const {
  for (const Pass& pass : passes_) {
    pointer_to(operands, pass.side, pass.scales) = static_cast<std::byte*>(workspace) + pass.offset;
    if (pass.from.type == DType::e2m1 && pass.to.type != DType::e2m1) {
      pointer_to(operands, pass.side, true) =
          pass.side == Side::a ? operands.a_global_scale : operands.b_global_scale;
    }
  }
  return operands;
}

}  // namespace gemmsmith::cuda

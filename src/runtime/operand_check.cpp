#include "runtime/operand_check.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/operands.hpp"
#include "core/refuse.hpp"

namespace gemmsmith {
namespace {

bool suits(const void* pointer, std::uintptr_t alignment) {
  return pointer != nullptr && (reinterpret_cast<std::uintptr_t>(pointer) & (alignment - 1)) == 0;
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_pointer(const char* owner, const char* name,
                                                           const void* pointer, std::uintptr_t alignment) {
  if (pointer == nullptr) refuse("{}{} is null, but the problem uses it", owner, name);
  refuse("{}{} is {}, but must be a multiple of {} bytes", owner, name, pointer, alignment);
}

/// A pointer that no alignment would suit is left for the launch to refuse by its name.
void fit_alignment(Matrix& matrix, const void* pointer) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(pointer) | 16;
  const auto actual = static_cast<int>(address & -address);
  if (actual >= matrix.alignment || matrix.order == Order::packed) return;
  matrix.alignment = std::max(actual, static_cast<int>(bytes_of(matrix.type, 1)));
}

void check_scalars_of_layer(ExpertActivation activation, const Scalars& scalars) {
  if (scalars.alpha != 1) refuse("scalars.alpha is {}, but must be 1 for a layer of experts", scalars.alpha);
  const auto gate_of = [](const Scalars& x) { return std::tuple(x.gate_slope, x.gate_limit, x.up_offset); };
  if (activation != ExpertActivation::swiglu && gate_of(scalars) != gate_of({})) {
    refuse(
        "scalars.gate_slope, gate_limit and up_offset are {}, {} and {}, but only swiglu takes them, not {}",
        scalars.gate_slope, scalars.gate_limit, scalars.up_offset, name_of(activation));
  }
  if (!(scalars.gate_slope > 0) || std::isinf(scalars.gate_slope))
    refuse("scalars.gate_slope is {}, but must be finite and above 0", scalars.gate_slope);
  if (!(scalars.gate_limit > 0)) refuse("scalars.gate_limit is {}, but must be above 0", scalars.gate_limit);
  if (!std::isfinite(scalars.up_offset))
    refuse("scalars.up_offset is {}, but must be finite", scalars.up_offset);
}

}  // namespace

Problem with_alignments_of(Problem problem, const Operands& operands) {
  for (const OperandInfo& info : kOperands) {
    if (info.matrix != nullptr) fit_alignment(info.matrix(problem), info.pointer_in(operands));
  }
  return problem;
}

void check_pointer(const char* name, const void* pointer, std::uintptr_t alignment) {
  if (!suits(pointer, alignment)) refuse_pointer("", name, pointer, alignment);
}

void check_norm_eps(const char* name, float eps) {
  if (!(eps >= 0)) refuse("{} is {}, but must be 0 or more", name, eps);
}

OperandCheck::OperandCheck(const Problem& problem)
    : c_fits_d_(bits_of(problem.c.type) == bits_of(problem.d.type) &&
                (!problem.gated() || problem.adds_c_last()) &&
                (problem.m == 1 || problem.c.ld == problem.d.ld) &&
                (problem.batch == 1 || problem.c.batch_stride == problem.d.batch_stride)),
      clamps_(problem.epilogue.activation == Activation::clamp),
      normalizes_(problem.prologue.normalizes),
      expert_activation_(problem.routed() ? std::optional(problem.experts.activation) : std::nullopt) {
  for (std::size_t index = 0; index < kOperandCount; ++index) {
    const OperandInfo& info = kOperands[index];
    const Extent extent = extent_of(problem, info.operand);
    if (extent.rows == 0 || extent.columns == 0 || extent.batch == 0) continue;
    const bool wide_ids = info.operand == Operand::groups && problem.routed() && problem.experts.wide_ids;
    const int declared = info.matrix != nullptr ? info.matrix_in(problem).alignment : wide_ids ? 8 : 1;
    alignments_[index] =
        static_cast<std::uint8_t>(std::max<std::int64_t>(declared, bytes_of(extent.type, 1)));
  }
}

void OperandCheck::operator()(const Operands& operands, const Scalars& scalars) const {
  for (std::size_t index = 0; index < kOperandCount; ++index) {
    if (alignments_[index] == 0) continue;
    const OperandInfo& info = kOperands[index];
    const void* const pointer = info.pointer_in(operands);
    if (info.need == Need::optional && pointer == nullptr) continue;
    if (info.need == Need::unless_beta_is_zero && scalars.beta == 0) continue;
    if (!suits(pointer, alignments_[index]))
      refuse_pointer("operands.", info.name, pointer, alignments_[index]);
    if (pointer != operands.d || info.operand == Operand::d) continue;
    if (info.operand != Operand::c) refuse("operands.d is operands.{}, but only C may overlap D", info.name);
    if (!c_fits_d_) refuse("operands.c is operands.d, but C and D differ in width, element size or strides");
  }
  if (scalars.beta != 0 && alignments_[static_cast<std::size_t>(Operand::c)] == 0)
    refuse("scalars.beta is {}, but must be 0 unless epilogue.reads_c is set", scalars.beta);
  if (normalizes_) check_norm_eps("scalars.norm_eps", scalars.norm_eps);
  if (expert_activation_) check_scalars_of_layer(*expert_activation_, scalars);
  if (clamps_ && !(scalars.clamp_min <= scalars.clamp_max)) {
    refuse("scalars.clamp_min is {}, but must not exceed clamp_max ({})", scalars.clamp_min,
           scalars.clamp_max);
  }
}

}  // namespace gemmsmith

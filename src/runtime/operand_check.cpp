#include "runtime/operand_check.hpp"

#include <algorithm>

#include "core/extent.hpp"
#include "core/refuse.hpp"

namespace gemmsmith {
namespace {

std::uintptr_t alignment_of(const Problem& problem, Operand operand, int declared = 1) {
  const Extent extent = extent_of(problem, operand);
  if (extent.rows == 0 || extent.columns == 0) return 0;
  return std::max<std::int64_t>(declared, bytes_of(extent.type, 1));
}

[[noreturn, gnu::cold, gnu::noinline]] void refuse_pointer(const char* name, const void* pointer,
                                                           std::uintptr_t alignment) {
  if (pointer == nullptr) refuse("{} is null, but the problem uses it", name);
  refuse("{} is {}, but must be a multiple of {} bytes", name, pointer, alignment);
}

/// A pointer that no alignment would suit is left for the launch to refuse by its name.
void fit_alignment(Matrix& matrix, const void* pointer) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(pointer) | 16;
  const auto actual = static_cast<int>(address & -address);
  if (actual >= matrix.alignment || matrix.order == Order::packed) return;
  matrix.alignment = std::max(actual, static_cast<int>(bytes_of(matrix.type, 1)));
}

}  // namespace

Problem with_alignments_of(Problem problem, const Operands& operands) {
  fit_alignment(problem.a, operands.a);
  fit_alignment(problem.b, operands.b);
  fit_alignment(problem.c, operands.c);
  fit_alignment(problem.d, operands.d);
  return problem;
}

void check_pointer(const char* name, const void* pointer, std::uintptr_t alignment) {
  if (pointer == nullptr || (reinterpret_cast<std::uintptr_t>(pointer) & (alignment - 1)) != 0) {
    refuse_pointer(name, pointer, alignment);
  }
}

OperandCheck::OperandCheck(const Problem& problem)
    : a_(alignment_of(problem, Operand::a, problem.a.alignment)),
      b_(alignment_of(problem, Operand::b, problem.b.alignment)),
      c_(alignment_of(problem, Operand::c, problem.c.alignment)),
      d_(alignment_of(problem, Operand::d, problem.d.alignment)),
      bias_(alignment_of(problem, Operand::bias)),
      a_scales_(alignment_of(problem, Operand::a_scales)),
      b_scales_(alignment_of(problem, Operand::b_scales)),
      d_scale_(problem.epilogue.scales_d ? sizeof(float) : 0),
      c_fits_d_(bits_of(problem.c.type) == bits_of(problem.d.type) && !problem.gated() &&
                (problem.m == 1 || problem.c.ld == problem.d.ld) &&
                (problem.batch == 1 || problem.c.batch_stride == problem.d.batch_stride)),
      clamps_(problem.epilogue.activation == Activation::clamp) {}

void OperandCheck::operator()(const Operands& operands, const Scalars& scalars) const {
  const auto check = [](const char* name, const void* pointer, std::uintptr_t alignment) {
    if (alignment != 0) check_pointer(name, pointer, alignment);
  };
  check("operands.a", operands.a, a_);
  check("operands.b", operands.b, b_);
  check("operands.d", operands.d, d_);
  check("operands.bias", operands.bias, bias_);
  check("operands.a_scales", operands.a_scales, a_scales_);
  check("operands.b_scales", operands.b_scales, b_scales_);
  check("operands.d_scale", operands.d_scale, d_scale_);
  if ((a_ != 0 && operands.d == operands.a) || (b_ != 0 && operands.d == operands.b))
    refuse("operands.d is operands.{}, but only C may overlap D", operands.d == operands.a ? 'a' : 'b');
  if (scalars.beta != 0) {
    if (c_ == 0) refuse("scalars.beta is {}, but must be 0 unless epilogue.reads_c is set", scalars.beta);
    check("operands.c", operands.c, c_);
    if (operands.c == operands.d && !c_fits_d_) {
      refuse("operands.c is operands.d, but C and D differ in width, element size or strides");
    }
  }
  if (clamps_ && !(scalars.clamp_min <= scalars.clamp_max)) {
    refuse("scalars.clamp_min is {}, but must not exceed clamp_max ({})", scalars.clamp_min,
           scalars.clamp_max);
  }
}

}  // namespace gemmsmith

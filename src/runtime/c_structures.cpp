#include "runtime/c_structures.hpp"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <tuple>

#include "core/refuse.hpp"

namespace gemmsmith {
namespace {

static_assert(sizeof(gemmsmith_problem) == 512 && sizeof(gemmsmith_operands) == 256 &&
                  sizeof(gemmsmith_scalars) == 64 && sizeof(gemmsmith_plan_options) == 64 &&
                  sizeof(gemmsmith_plan_info) == 64 && sizeof(gemmsmith_norm) == 256,
              "compiled callers rely on these sizes, so a new field must come out of `reserved`");

auto matrix_fields(auto& x) { return std::tie(x.type, x.order, x.ld, x.batch_stride, x.alignment); }
auto scales_fields(auto& x) { return std::tie(x.kind, x.order, x.ld, x.batch_stride); }

auto problem_fields(auto& p) {
  auto& e = p.epilogue;
  return std::tuple_cat(
      std::tie(p.m, p.n, p.k, p.batch), matrix_fields(p.a), matrix_fields(p.b), matrix_fields(p.c),
      matrix_fields(p.d), scales_fields(p.a_scales), scales_fields(p.b_scales),
      std::tie(e.reads_c, e.has_bias, e.bias_type, e.bias_batch_stride, e.activation, e.scales_d,
               e.c_is_residual),
      std::tie(p.numerics.fast_accum, p.numerics.tf32, p.numerics.batch_invariant, p.constant_weights),
      std::tie(p.prologue.normalizes, p.prologue.gain_type, p.prologue.quantize_to.type,
               p.prologue.quantize_to.scaling, p.prologue.static_scale),
      std::tie(p.grouping));
}

auto experts_fields(auto& x) {
  return std::tuple_cat(std::tie(x.top, x.mapped_ids, x.wide_ids, x.router_type, x.weight_on_input,
                                 x.activation, x.interleaved, x.has_down_bias, x.static_scale),
                        matrix_fields(x.down), scales_fields(x.down_scales));
}

template <typename... To>
void copy_fields(const auto& from, std::tuple<To&...> to) {
  to = std::apply([](auto... field) { return std::tuple(static_cast<To>(field)...); }, from);
}

void refuse_later_fields(const char* name, std::span<const std::uint64_t> reserved) {
  if (std::ranges::all_of(reserved, [](std::uint64_t word) { return word == 0; })) return;
  refuse(
      "{}.reserved is not zero: initialise the structure, or run the release of gemmsmith that the program "
      "was compiled for",
      name);
}

}  // namespace

Problem from_c(const gemmsmith_problem& problem) {
  refuse_later_fields("problem", problem.reserved);
  Problem ours;
  copy_fields(problem_fields(problem), problem_fields(ours));
  // Zeros are not the defaults of `Experts`, and must not make an older program's problem a different one.
  if (ours.routed()) copy_fields(experts_fields(problem.experts), experts_fields(ours.experts));
  const auto describe = [&](Scales& scales) {
    scales.type = ScaleType{problem.weight_scale_type};
    scales.has_zero_points = problem.has_zero_points;
  };
  describe(ours.b_scales);
  if (ours.routed()) describe(ours.experts.down_scales);
  return ours;
}

Matrix from_c(const gemmsmith_matrix& matrix) {
  Matrix ours;
  copy_fields(matrix_fields(matrix), matrix_fields(ours));
  return ours;
}

// A pointer or a scalar is looked at only where the problem asks for it, so `reserved` needs no check.
Operands from_c(const gemmsmith_operands& operands) {
  static_assert(offsetof(gemmsmith_operands, reserved) == sizeof(Operands));
  Operands ours;
  std::memcpy(static_cast<void*>(&ours), &operands, sizeof ours);
  return ours;
}

Scalars from_c(const gemmsmith_scalars& scalars) {
  Scalars ours{scalars.alpha,     scalars.beta,     scalars.clamp_min,
               scalars.clamp_max, scalars.norm_eps, scalars.gain_offset};
  if (scalars.gate_slope != 0) ours.gate_slope = scalars.gate_slope;
  if (scalars.gate_limit != 0) ours.gate_limit = scalars.gate_limit;
  ours.up_offset = scalars.up_offset;
  return ours;
}

RmsNorm from_c(const gemmsmith_norm& norm) {
  const auto fields = [](auto& x) {
    return std::tie(x.rows, x.columns, x.type, x.x, x.x_ld, x.gain, x.gain_type, x.eps, x.gain_offset,
                    x.residual, x.residual_ld, x.sum, x.quantize_to.type, x.quantize_to.scaling);
  };
  refuse_later_fields("norm", norm.reserved);
  RmsNorm ours;
  copy_fields(fields(norm), fields(ours));
  return ours;
}

gemmsmith_problem to_c(const Problem& problem) {
  gemmsmith_problem theirs{};
  copy_fields(problem_fields(problem), problem_fields(theirs));
  if (problem.routed()) copy_fields(experts_fields(problem.experts), experts_fields(theirs.experts));
  theirs.weight_scale_type = static_cast<gemmsmith_scale_type>(problem.b_scales.type);
  theirs.has_zero_points = problem.b_scales.has_zero_points;
  return theirs;
}

}  // namespace gemmsmith

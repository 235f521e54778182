#include "conformance/cases.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace gemmsmith::conformance {
namespace {

Scalars scalars_for(const Problem& problem) {
  const bool reads_c = problem.epilogue.reads_c;
  if (problem.d.type == DType::i32)
    return {.alpha = 1, .beta = reads_c ? -2.0 : 0.0, .clamp_min = -9000, .clamp_max = 7000};
  const double size = problem.d.type == DType::i8 ? 24 : 1.5;
  return {.alpha = size / std::max(1.0, measure::sum_deviation_of(problem)),
          .beta = reads_c ? -0.75 : 0.0,
          .clamp_min = -0.5F,
          .clamp_max = 1.25F};
}

}  // namespace

std::string to_string(const Case& test) {
  const Scalars scalars = test.options.scalars.value_or(Scalars{});
  constexpr std::array kValues{"normal", "same-sign", "outlier", "non-finite"};
  std::string routing =
      test.problem.grouped() ? fmt::format(", {} routing", name_of(test.options.routing)) : "";
  if (test.problem.routed())
    routing += fmt::format(", gate_slope {}, gate_limit {}, up_offset {}", scalars.gate_slope,
                           scalars.gate_limit, scalars.up_offset);
  return fmt::format("{}\n  {} values, seed {}, alpha {}, beta {}, norm_eps {}, gain_offset {}{}{}",
                     gemmsmith::to_string(test.problem),
                     kValues.at(static_cast<std::size_t>(test.options.values)), test.options.seed,
                     scalars.alpha, scalars.beta, scalars.norm_eps, scalars.gain_offset,
                     test.options.in_place ? ", C is D" : "", routing);
}

Case dense_case(const Problem& problem) {
  return {with_dense_strides(problem), {.scalars = scalars_for(problem)}};
}

Case dense_case(Shape shape, Precision precision, Order weight_order) {
  return dense_case(make_problem(shape.m, shape.n, shape.k, precision, weight_order));
}

Case CaseMaker::make(Shape largest, bool aligned, Grouping grouping) {
  // The types of LLM inference have the most kernels.
  const Precision precision =
      aligned && !one_in(4)
          ? one_of({Precision::bf16, Precision::bf16, Precision::f16, Precision::fp8_tensor,
                    Precision::fp8_rowwise, Precision::fp8_block, Precision::int8, Precision::mxfp4_weight,
                    Precision::int4_weight, Precision::fp8_weight, Precision::w4a8})
          : kPrecisions.at(random_() % kPrecisions.size());
  const Shape shape{size(largest.m, 1), size(largest.n, aligned ? 16 : 1), size(largest.k, aligned ? 32 : 1)};
  Problem problem = make_problem(shape.m, shape.n, shape.k, precision);
  problem.batch = one_in(5) ? one_of({2, 3}) : 1;
  problem.grouping = grouping;
  if (problem.grouped()) problem.batch = one_of({1, 2, 4, 7, 16, 40});
  if (one_in(aligned ? 4 : 2)) vary_inputs(problem);
  return complete(problem, aligned);
}

Case CaseMaker::router(Shape largest, bool aligned) {
  const Shape shape{size(largest.m, 1), size(largest.n, 1), size(largest.k, aligned ? 4 : 1)};
  Problem problem = make_problem(shape.m, shape.n, shape.k, Precision::f32);
  problem.a.type = one_of({DType::f32, DType::f16, DType::bf16});
  return complete(problem, aligned);
}

Case CaseMaker::complete(Problem problem, bool aligned) {
  vary_weights(problem);
  if (!one_in(4)) vary_output(problem);
  if (problem.gated()) problem.n *= 2;
  vary_orders(problem, aligned);
  problem.constant_weights = one_in(4);
  problem.numerics.batch_invariant = one_in(10);
  if (one_in(3)) vary_prologue(problem);
  problem = with_dense_strides(problem);
  if (one_in(2)) vary_strides(problem, aligned);

  const bool in_place = problem.epilogue.reads_c && (!problem.gated() || problem.adds_c_last()) && one_in(3);
  if (in_place) problem.c = problem.d;
  Scalars scalars = scalars_for(problem);
  if (one_in(5)) scalars.beta = 0;
  if (one_in(5)) scalars.alpha = -scalars.alpha;
  if (one_in(3)) scalars.gain_offset = 1;
  if (one_in(3)) scalars.norm_eps = 0.25F;
  const measure::Values values =
      one_in(6) ? one_of({measure::Values::same_sign, measure::Values::outliers}) : measure::Values::normal;
  return {problem, {.scalars = scalars, .values = values, .seed = random_() % 1000, .in_place = in_place}};
}

/// Small sizes are as likely as large ones, and sizes beside a tile's edge more so.
std::int64_t CaseMaker::size(std::int64_t largest, std::int64_t multiple) {
  const std::int64_t limit = std::max<std::int64_t>(1, largest / multiple >> one_of({0, 0, 1, 2, 4}));
  const std::int64_t chosen = (1 + static_cast<std::int64_t>(random_() % limit)) * multiple;
  return chosen > 64 && one_in(3) ? chosen / 64 * 64 + one_of({-1, 0, 0, 1}) * multiple : chosen;
}

void CaseMaker::vary_inputs(Problem& problem) {
  const auto any_fp8 = [&] {
    return one_of({DType::e4m3, DType::e4m3, DType::e5m2, DType::e5m2, DType::e4m3_fnuz, DType::e5m2_fnuz});
  };
  const auto any_float = [&] { return one_of({DType::f32, DType::f16, DType::bf16}); };
  const auto any_scaling = [&] { return one_of({Scaling::none, Scaling::tensor, Scaling::rowwise}); };
  if (is_fp8(problem.a.type) && problem.b.type == DType::u4) {
    problem.a_scales.kind = any_scaling();
  } else if (bits_of(problem.a.type) == 8) {
    if (is_fp8(problem.a.type)) {
      problem.a.type = any_fp8();
      problem.b.type = any_fp8();
      problem.numerics.fast_accum = one_in(2);
    }
    if (problem.a_scales.kind == Scaling::block) return;
    problem.a_scales.kind = any_scaling();
    problem.b_scales.kind = any_scaling();
  } else if (problem.b.type == DType::e2m1) {
    if (problem.a.type == DType::e2m1) return;
    problem.a.type = one_of({DType::f16, DType::bf16});
    problem.b_scales.kind = one_of({Scaling::mx, Scaling::nv});
  } else if (problem.weight_only()) {
    problem.a.type = any_float();
    if (is_fp8(problem.b.type)) problem.b.type = any_fp8();
  } else if (problem.a.type == DType::f32) {
    problem.numerics.tf32 = true;
  } else if (problem.a.type != DType::f64) {
    problem.a.type = any_float();
    problem.b.type = any_float();
  }
}

void CaseMaker::vary_weights(Problem& problem) {
  const DType type = problem.b.type;
  if (!problem.widens_weights() || type == DType::e2m1 || one_in(4)) return;
  Scales& scales = problem.b_scales;
  scales.kind = type == DType::u4
                    ? one_of({Scaling::group32, Scaling::group64, Scaling::group128, Scaling::rowwise})
                : is_fp8(type) && one_in(2) ? Scaling::block
                                            : one_of({Scaling::tensor, Scaling::rowwise});
  scales.type = one_of({ScaleType::standard, ScaleType::f16, ScaleType::bf16});
  scales.has_zero_points = type == DType::u4 && one_in(2);
  if (problem.routed()) problem.experts.down_scales = scales;
}

void CaseMaker::vary_output(Problem& problem) {
  const auto any_float = [&] { return one_of({DType::f32, DType::f16, DType::bf16}); };
  DType& d = problem.d.type;
  if (problem.a.type == DType::i8 && one_in(3)) {
    d = one_of({DType::i8, DType::i32});
    if (d == DType::i32) problem.a_scales.kind = problem.b_scales.kind = Scaling::none;
  } else if (problem.a.type != DType::f64 && one_in(2)) {
    const bool narrow = problem.a.type != DType::i8 && one_in(3);
    d = narrow ? one_of({DType::e4m3, DType::e4m3, DType::e5m2, DType::e4m3_fnuz, DType::e5m2_fnuz})
               : any_float();
  }
  problem.c.type = one_in(4) ? any_float() : d;
  problem.epilogue = {.reads_c = one_in(3) && !problem.grouped(),
                      .has_bias = one_in(2),
                      .bias_type = bits_of(d) == 8 || one_in(3) ? any_float() : d,
                      .activation = one_in(2) ? Activation::none
                                              : one_of({Activation::relu, Activation::gelu, Activation::swish,
                                                        Activation::clamp, Activation::sigmoid,
                                                        Activation::swiglu, Activation::swiglu}),
                      .scales_d = one_in(is_fp8(d) ? 2 : 12),
                      .c_is_residual = one_in(2)};
}

void CaseMaker::vary_prologue(Problem& problem) {
  const auto any_float = [&] { return one_of({DType::f32, DType::f16, DType::bf16, DType::bf16}); };
  if (problem.token_batch() > 1) return;
  Prologue& prologue = problem.prologue;
  const Scaling scaling = problem.a_scales.kind;
  if (scaling != Scaling::none) {
    const Order order = problem.a.order;
    problem = with_quantizing_prologue(problem, any_float());
    problem.a.order = order;
    prologue.static_scale =
        spans_tensor(scaling) && (problem.numerics.batch_invariant || problem.grouped() || one_in(2));
  }
  prologue.normalizes = is_f32_or_16bit(problem.a.type) && !(prologue.quantizes() && one_in(2));
  if (prologue.normalizes) prologue.gain_type = one_in(3) ? any_float() : problem.a.type;
}

void CaseMaker::vary_orders(Problem& problem, bool aligned) {
  if (problem.a.type != DType::e2m1 && one_in(aligned ? 6 : 2)) {
    problem.a.order = Order::col_major;
    if (aligned) problem.m = (problem.m + 15) / 16 * 16;
  }
  problem.b.order = one_of({Order::col_major, Order::col_major, Order::row_major, Order::packed});
  if (is_4bit(problem.b.type) && problem.b.order == Order::row_major) problem.b.order = Order::packed;
  if (varies_along_k(problem.a_scales.kind) && one_in(2)) problem.a_scales.order = Order::col_major;
  if (varies_along_k(problem.b_scales.kind) && one_in(4)) problem.b_scales.order = Order::col_major;
}

void CaseMaker::vary_strides(Problem& problem, bool aligned) {
  // Pads an operand's lines, then lays its batches apart, or lets them share an input.
  const auto spread = [&](Operand operand, std::int64_t& ld, std::int64_t& batch_stride, std::int64_t unit) {
    if (ld != 0) ld += unit * one_of({0, 1, 3, 8});
    const reference::Layout layout = reference::layout_of(problem, operand);
    const bool of_tokens = operand == Operand::a || operand == Operand::a_scales || operand == Operand::d;
    if ((of_tokens ? problem.token_batch() : problem.batch) == 1) return;
    batch_stride =
        operand != Operand::d && one_in(3) ? 0 : layout.lines * layout.ld + unit * one_of({0, 1, 5});
  };
  const auto spread_matrix = [&](Operand operand, Matrix& matrix) {
    spread(operand, matrix.ld, matrix.batch_stride, aligned ? 32 : (is_4bit(matrix.type) ? 2 : 1));
    if (!aligned)
      matrix.alignment = std::max(static_cast<int>(bytes_of(matrix.type, 1)), one_of({1, 2, 4, 8, 16}));
  };
  spread_matrix(Operand::a, problem.a);
  if (problem.b.order != Order::packed) {
    spread_matrix(Operand::b, problem.b);
    if (problem.routed()) spread_matrix(Operand::down, problem.experts.down);
  } else if (one_in(2)) {
    problem.b.batch_stride = 0;
  }
  if (problem.epilogue.reads_c) spread_matrix(Operand::c, problem.c);
  spread_matrix(Operand::d, problem.d);
  if (problem.token_batch() > 1 && one_in(4)) {
    // Side by side within each row, like the heads of an attention layer.
    problem.d.batch_stride = problem.d.ld;
    problem.d.ld *= problem.batch;
  }
  const std::int64_t unit = aligned ? 4 : 1;
  std::int64_t no_ld = 0;
  spread(Operand::a_scales, problem.a_scales.ld, problem.a_scales.batch_stride, unit);
  spread(Operand::b_scales, problem.b_scales.ld, problem.b_scales.batch_stride, unit);
  spread(Operand::bias, no_ld, problem.epilogue.bias_batch_stride, 2 * unit);
  Scales& down_scales = problem.experts.down_scales;
  if (problem.routed()) spread(Operand::down_scales, down_scales.ld, down_scales.batch_stride, unit);
}

}  // namespace gemmsmith::conformance

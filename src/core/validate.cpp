// The one place that decides which problems are valid.
#include "core/validate.hpp"

#include <bit>
#include <string>
#include <utility>

#include "core/operands.hpp"
#include "core/prologue.hpp"
#include "core/refuse.hpp"

namespace gemmsmith {
namespace {

/// Far beyond any memory, and small enough that offsets in bits fit 64.
constexpr std::int64_t kLargestCount = std::int64_t{1} << 56;

void check_count(std::string_view owner, std::string_view field, std::int64_t value) {
  if (value < 0 || value > kLargestCount)
    refuse("{}{} is {}, but must lie between 0 and 2^56", owner, field, value);
}

void check_sizes(const Problem& problem) {
  check_count("", "m", problem.m);
  check_count("", "n", problem.n);
  check_count("", "k", problem.k);
  check_count("", "batch", problem.batch);
  if (problem.a.type == DType::i8 && problem.k > kLongestInt8Sum) {
    refuse("k is {}, but must be at most {} for i8, whose sums could overflow INT32; split K", problem.k,
           kLongestInt8Sum);
  }
  if (problem.gated() && problem.n % 2 != 0) {
    refuse("n is {}, but swiglu needs an even n: the gate's columns, then as many up columns", problem.n);
  }
}

void check_input_types(DType a, DType b) {
  const auto expect = [&](bool holds, std::string_view expected) {
    if (!holds) refuse("b.type is {}, but must be {} when a.type is {}", name_of(b), expected, name_of(a));
  };
  const bool weight_only = is_fp8(b) || b == DType::i8 || b == DType::u4;
  if (a == DType::e4m3) {
    expect(is_fp8(b) || b == DType::u4, "an FP8 type or u4");
  } else if (is_fp8(a)) {
    expect(is_fp8(b), "an FP8 type");
  } else if (is_16bit(a)) {
    expect(is_f32_or_16bit(b) || weight_only || b == DType::e2m1,
           "f32, f16, bf16, an FP8 type, i8, u4 or e2m1");
  } else if (a == DType::f32) {
    expect(is_f32_or_16bit(b) || weight_only, "f32, f16, bf16, an FP8 type, i8 or u4");
  } else if (a == DType::f64 || a == DType::i8 || a == DType::e2m1) {
    expect(b == a, name_of(a));
  } else {
    refuse("a.type is {}, but must be f64, f32, f16, bf16, an FP8 type, i8 or e2m1", name_of(a));
  }
}

void check_scaling(char input, DType type, Scaling kind) {
  if (takes_scaling(type, kind)) return;
  std::string expected;
  for (const ScaleFormat& format : kScaleFormats) {
    if (!takes_scaling(type, format.kind)) continue;
    expected.append(expected.empty() ? "" : " or ").append(format.name);
    if (format.type != DType::f32)
      expected += fmt::format(" (an {} scale for {} elements)", name_of(format.type), format.block_k);
  }
  refuse("{0}_scales.kind is {1}, but must be {2} when {0}.type is {3}", input, name_of(kind), expected,
         name_of(type));
}

void check_scalings(const Problem& problem) {
  const Scaling a = problem.a_scales.kind;
  const Scaling b = problem.b_scales.kind;
  check_scaling('a', problem.a.type, a);
  check_scaling('b', problem.b.type, b);
  if (problem.widens_weights() && !varies_along_k(a)) {
    if (b != Scaling::none) return;
    refuse("b_scales.kind is none, but b.type is {}, which needs scales when a.type is {}",
           name_of(problem.b.type), name_of(problem.a.type));
  }
  if (problem.b.type == DType::u4)
    refuse("a_scales.kind is {}, but must be none, tensor or rowwise when b.type is u4", name_of(a));
  if (a != b && (varies_along_k(a) || b == Scaling::block)) {
    refuse("a_scales.kind is {} and b_scales.kind is {}, but both must be {} if one is", name_of(a),
           name_of(b), name_of(varies_along_k(a) ? a : b));
  }
}

void check_scale_types(const Problem& problem) {
  const Scales& scales = problem.b_scales;
  if (problem.a_scales.type != ScaleType::standard || problem.a_scales.has_zero_points)
    refuse("a_scales has a type or zero points, but only the weights' scales may");
  if (scales.type > ScaleType::bf16)
    refuse("b_scales.type is {}, which is no ScaleType", static_cast<int>(scales.type));
  if (scales.type != ScaleType::standard && (!problem.widens_weights() || problem.b.type == DType::e2m1)) {
    refuse(
        "b_scales.type is {}, but must be standard unless the weights are u4, or FP8 or i8 beside "
        "unquantised tokens",
        name_of(scales.type));
  }
  if (scales.has_zero_points && problem.b.type != DType::u4)
    refuse("b_scales.has_zero_points is set, but b.type is {}, not u4", name_of(problem.b.type));
}

void check_output_type(const Problem& problem) {
  const DType d = problem.d.type;
  const auto expect = [&](bool holds, std::string_view expected) {
    if (!holds)
      refuse("d.type is {}, but must be {} when a.type is {}", name_of(d), expected, name_of(problem.a.type));
  };
  if (problem.a.type == DType::f64) {
    expect(d == DType::f64, "f64");
  } else if (problem.a.type == DType::i8) {
    const bool bare = problem.a_scales.kind == Scaling::none && problem.b_scales.kind == Scaling::none;
    expect(is_f32_or_16bit(d) || d == DType::i8 || (bare && d == DType::i32),
           "f32, f16, bf16, i8 or (without scales) i32");
  } else {
    expect(is_f32_or_16bit(d) || is_fp8(d), "f32, f16, bf16 or an FP8 type");
  }
}

void check_epilogue(const Problem& problem) {
  const Epilogue& epilogue = problem.epilogue;
  const DType d = problem.d.type;
  if (epilogue.activation > Activation::swiglu) {
    refuse("epilogue.activation is {}, which is no Activation", static_cast<int>(epilogue.activation));
  }
  if (epilogue.reads_c && problem.c.type != d && !is_f32_or_16bit(problem.c.type)) {
    refuse("c.type is {}, but must be f32, f16, bf16 or d.type ({})", name_of(problem.c.type), name_of(d));
  }
  const bool wide_bias = epilogue.bias_type == d && (d == DType::f64 || d == DType::i32);
  if (epilogue.has_bias && !is_f32_or_16bit(epilogue.bias_type) && !wide_bias) {
    refuse("epilogue.bias_type is {}, but must be f32, f16 or bf16, or else f64 or i32 like D",
           name_of(epilogue.bias_type));
  }
}

void check_orders(const Problem& problem) {
  const auto expect = [](bool holds, std::string_view name, Order order, std::string_view rule) {
    if (!holds) refuse("{}.order is {}, but {}", name, name_of(order), rule);
  };
  const Order a = problem.a.order;
  const Order b = problem.b.order;
  expect(a < Order::packed, "a", a, "only B may be packed");
  expect(b <= Order::packed, "b", b, "must be an Order");
  expect(problem.a.type != DType::e2m1 || a == Order::row_major, "a", a,
         "e2m1 elements must lie along K: row_major");
  expect(!is_4bit(problem.b.type) || b != Order::row_major, "b", b,
         "4-bit elements must lie along K: col_major (stored [N,K]) or packed");
  expect(!problem.epilogue.reads_c || problem.c.order == Order::row_major, "c", problem.c.order,
         "must be row_major");
  expect(problem.d.order == Order::row_major, "d", problem.d.order, "must be row_major");
  expect(problem.a_scales.order < Order::packed, "a_scales", problem.a_scales.order, "only B may be packed");
  expect(problem.b_scales.order < Order::packed, "b_scales", problem.b_scales.order, "only B may be packed");
}

void check_matrix(std::string_view name, const Matrix& matrix, const Extent& extent) {
  const bool packed = matrix.order == Order::packed;
  const std::int64_t least = packed ? 16 : bytes_of(matrix.type, 1);
  if (matrix.alignment < least || matrix.alignment > 16 ||
      !std::has_single_bit(static_cast<unsigned>(matrix.alignment))) {
    refuse("{}alignment is {}, but must be a power of two from {} to 16", name, matrix.alignment, least);
  }
  validate_strides(name, extent);
  if (packed) {
    if (matrix.ld != 0) refuse("{}ld is {}, but must be 0 for packed weights", name, matrix.ld);
    const std::int64_t copies = matrix.batch_stride != 0 ? extent.batch : 1;
    if (saturating_fma(saturating_fma(extent.rows, extent.columns), copies) > kLargestCount) {
      refuse("{} holds more than 2^56 elements: {} of [{}, {}]", name.substr(0, name.size() - 1), copies,
             extent.rows, extent.columns);
    }
  } else if (is_4bit(matrix.type) && (matrix.ld % 2 != 0 || matrix.batch_stride % 2 != 0)) {
    refuse("{0}ld is {1} and {0}batch_stride is {2}, but both must be even, since a byte holds two {3}", name,
           matrix.ld, matrix.batch_stride, name_of(matrix.type));
  }
}

void check_scales(std::string_view name, const Scales& scales, const Extent& extent) {
  if (!varies_along_k(scales.kind) && scales.ld != 0) {
    refuse("{}ld is {}, but must be 0 for scaling '{}': {} adjacent {} are expected", name, scales.ld,
           name_of(scales.kind), extent.rows, name_of(extent.type));
  }
  validate_strides(name, extent);
}

void check_static_scale(const Prologue& prologue) {
  if (prologue.static_scale && !spans_tensor(prologue.quantize_to.scaling)) {
    refuse("prologue.static_scale is set, but the scaling {} has no scale for the whole tensor",
           name_of(prologue.quantize_to.scaling));
  }
}

void check_prologue(const Problem& problem) {
  const auto& [normalizes, gain_type, quantize_to, static_scale] = problem.prologue;
  if (!is_f32_or_16bit(problem.a.type) || problem.a_scales.kind != Scaling::none) {
    refuse("a.type is {} with the scaling {}, but a prologue takes f32, f16 or bf16 without scales",
           name_of(problem.a.type), name_of(problem.a_scales.kind));
  }
  if (problem.token_batch() > 1) refuse("batch is {}, but must be 1 with a prologue", problem.batch);
  if (normalizes && !is_f32_or_16bit(gain_type))
    refuse("prologue.gain_type is {}, but must be f32, f16 or bf16", name_of(gain_type));
  if (problem.prologue.quantizes()) validate_encoding("prologue.quantize_to", quantize_to);
  if (problem.numerics.batch_invariant && spans_tensor(quantize_to.scaling) && !static_scale) {
    refuse(
        "batch_invariant is set, but the scaling {} would take one scale from all tokens; use a scheme "
        "with scales for each token, or give the tensor's scale",
        name_of(quantize_to.scaling));
  }
  if (problem.a.order >= Order::packed)
    refuse("a.order is {}, but only B may be packed", name_of(problem.a.order));
  check_matrix("a.", problem.a, extent_of(problem, Operand::a));
}

/// The results of a batch lie one after the other, or side by side within each row.
void check_results_are_apart(const Extent& d) {
  if (d.batch <= 1 || d.elements() == 0 || d.batch_stride >= d.matrix_elements()) return;
  if (d.batch_stride >= d.columns && d.ld >= saturating_fma(d.batch - 1, d.batch_stride, d.columns)) return;
  refuse("d.batch_stride is {}, but the results of a batch must not overlap: each spans {} elements",
         d.batch_stride, d.matrix_elements());
}

}  // namespace

void validate_encoding(std::string_view name, Encoding encoding) {
  if (encoding.type == DType::u4) refuse("{} is u4, but only weights may be", name);
  if (!takes_scaling(encoding.type, encoding.scaling))
    refuse("{} is {} with the scaling {}, which do not go together", name, name_of(encoding.type),
           name_of(encoding.scaling));
}

void validate_strides(std::string_view name, const Extent& extent) {
  if (extent.order != Order::packed && extent.ld < extent.run_length()) {
    refuse("{}ld is {}, but must be at least {}: a {} matrix [{}, {}] of {} is expected", name, extent.ld,
           extent.run_length(), name_of(extent.order), extent.rows, extent.columns, name_of(extent.type));
  }
  check_count(name, "ld", extent.ld);
  check_count(name, "batch_stride", extent.batch_stride);
  if (extent.elements() > kLargestCount) {
    refuse("{} spans more than 2^56 elements: {} of [{}, {}] with ld {} and batch_stride {}",
           name.substr(0, name.size() - 1), extent.batch, extent.rows, extent.columns, extent.ld,
           extent.batch_stride);
  }
}

void validate(const Problem& problem) {
  check_sizes(problem);
  check_static_scale(problem.prologue);
  if (problem.grouped()) validate_groups(problem);
  if (!problem.prologue.empty()) {
    check_prologue(problem);
    return validate(after_prologue(problem));
  }
  check_input_types(problem.a.type, problem.b.type);
  check_scalings(problem);
  check_scale_types(problem);
  check_output_type(problem);
  check_epilogue(problem);
  check_orders(problem);
  for (const OperandInfo& info : kOperands) {
    if (info.matrix != nullptr && info.is_used(problem))
      check_matrix(std::string(info.name) + '.', info.matrix_in(problem), info.extent(problem));
    if (info.scales != nullptr && (info.operand != Operand::down_scales || problem.routed()))
      check_scales(std::string(info.name) + '.', info.scales_in(problem), extent_of(problem, info.operand));
  }
  check_results_are_apart(extent_of(problem, Operand::d));
  validate_strides("epilogue.bias_", extent_of(problem, Operand::bias));
}

}  // namespace gemmsmith

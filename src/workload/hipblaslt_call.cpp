#include "workload/hipblaslt_call.hpp"

#include <algorithm>

#include "core/operands.hpp"
#include "core/prologue.hpp"
#include "core/refuse.hpp"
#include "io/text.hpp"
#include "workload/rocm_fields.hpp"
#include "workload/type_names.hpp"

namespace gemmsmith::workload {
namespace {

/// Calls `visit(letter, matrix, stored rows, stored columns)` for A, B, C and D.
template <typename AnyCall, typename Visit>
void for_each_matrix(AnyCall& call, const Visit& visit) {
  visit('a', call.a, call.a.transposed ? call.k : call.m, call.a.transposed ? call.m : call.k);
  visit('b', call.b, call.b.transposed ? call.n : call.k, call.b.transposed ? call.k : call.n);
  visit('c', call.c, call.m, call.n);
  visit('d', call.d, call.m, call.n);
}

void fill_in_strides(BlasCall& call) {
  for_each_matrix(call, [&](char, BlasMatrix& matrix, std::int64_t rows, std::int64_t columns) {
    matrix.ld = std::max(matrix.ld, rows);
    if (call.batch <= 1 || !matrix.batch_stride) matrix.batch_stride = saturating_fma(matrix.ld, columns);
  });
}

std::string usual_compute_type(const BlasCall& call) {
  if (call.a.type == DType::f64) return "f64_r";
  if (call.a.type == DType::i8) return "i32_r";
  return call.numerics.tf32 ? "xf32_r" : "f32_r";
}

std::string compute_type_in(const io::Fields& fields, const BlasCall& call) {
  std::string_view name = fields.text({"compute_type"});
  if (name.starts_with("c_")) name.remove_prefix(2);
  if (is_one_of(name, {"f32_f16_r", "f32_fast_f16_r"})) return "f32_f16_r";
  if (is_one_of(name, {"f32_bf16_r", "f32_fast_bf16_r"})) return "f32_bf16_r";
  return is_one_of(name, {"xf32_r", "x"}) ? "xf32_r" : usual_compute_type(call);
}

void read_extras(const io::Fields& fields, HipblasltCall& call) {
  call.alpha = to_real(fields.text({"alpha"})).value_or(1);
  call.beta = fields.number({"beta"}, 0);
  call.compute_type = compute_type_in(fields, call.blas);
  call.scales_c = !is_one_of(fields.text({"scaleC"}, "0"), {"0", "false"});
}

std::string scale_mode(Scaling scaling) {
  switch (scaling) {
    case Scaling::none: return "0";
    case Scaling::tensor: return "1";
    case Scaling::rowwise: return "2";
    case Scaling::mx: return "3";
    case Scaling::nv: return "6";
    case Scaling::group32:
    case Scaling::group64:
    case Scaling::group128: throw Unsupported("hipBLASLt has no INT4 weights");
    case Scaling::block: break;
  }
  throw Unsupported("hipBLASLt has no f32 scales for blocks of 128");
}

int activation_flops(Activation activation) {
  switch (activation) {
    case Activation::none: return 0;
    case Activation::relu: return 1;
    case Activation::clamp: return 2;
    case Activation::gelu: return 9;
    case Activation::swish:
    case Activation::sigmoid:
    case Activation::swiglu: break;
  }
  return 5;
}

std::string letter_of(const BlasMatrix& matrix) { return matrix.transposed ? "T" : "N"; }
std::string word_of(bool flag) { return flag ? "1" : "0"; }
std::string word_of(std::int64_t number) { return std::to_string(number); }
std::string word_of(double number) { return fmt::format("{:g}", number); }
std::string word_of(DType type) { return std::string(rocm_name_of(type)); }

}  // namespace

HipblasltCall HipblasltCall::of(const io::Fields& fields, Precision untyped) {
  HipblasltCall call{.blas = call_of_rocm_fields(fields, untyped)};
  read_extras(fields, call);
  fill_in_strides(call.blas);
  return call;
}

HipblasltCall HipblasltCall::of(const Problem& problem, std::string_view bench_line) {
  HipblasltCall call{.blas = to_blas_call(after_prologue(problem)),
                     .beta = problem.epilogue.reads_c ? 1.0 : 0.0};
  call.compute_type = usual_compute_type(call.blas);
  if (!take_word(bench_line).empty()) {
    const io::Fields logged = io::parse_flags(bench_line);
    call.blas.c.type = type_in(logged, {"c_type"}, call.blas.c.type);
    call.blas.c.ld = logged.size({"ldc"}, call.blas.c.ld);
    read_extras(logged, call);
  }
  fill_in_strides(call.blas);
  return call;
}

void HipblasltCall::raise_strides() {
  for_each_matrix(blas, [](char, BlasMatrix& matrix, std::int64_t, std::int64_t columns) {
    matrix.batch_stride = std::max(*matrix.batch_stride, saturating_fma(matrix.ld, columns));
  });
}

std::vector<std::string> HipblasltCall::flags() const {
  const Epilogue& epilogue = blas.epilogue;
  if (epilogue.activation == Activation::swiglu) throw Unsupported("hipBLASLt has no SwiGLU epilogue");
  if (epilogue.reads_c && epilogue.c_is_residual && epilogue.activation != Activation::none)
    throw Unsupported("hipBLASLt adds no residual after an activation");
  std::vector<std::string> words{"-m", word_of(blas.m), "-n", word_of(blas.n), "-k", word_of(blas.k)};
  const auto add = [&](std::initializer_list<std::string> more) { words.insert(words.end(), more); };
  for_each_matrix(blas, [&](char letter, const BlasMatrix& matrix, std::int64_t, std::int64_t) {
    add({fmt::format("--ld{}", letter), word_of(matrix.ld), fmt::format("--{}_type", letter),
         word_of(matrix.type)});
    if (blas.batch > 1) add({fmt::format("--stride_{}", letter), word_of(*matrix.batch_stride)});
  });
  add({"--alpha", word_of(alpha), "--beta", word_of(beta), "--transA", letter_of(blas.a), "--transB",
       letter_of(blas.b), "--batch_count", word_of(blas.batch), "--compute_type", compute_type});
  if (blas.batch > 1) add({"--any_stride"});
  if (blas.a.scaling != Scaling::none) add({"--scaleA", scale_mode(blas.a.scaling)});
  if (blas.b.scaling != Scaling::none) add({"--scaleB", scale_mode(blas.b.scaling)});
  if (scales_c) add({"--scaleC", "1"});
  if (epilogue.scales_d) add({"--scaleD", "1"});
  if (epilogue.has_bias)
    add({"--bias_vector", "--bias_source", "d", "--bias_type", word_of(epilogue.bias_type)});
  if (epilogue.bias_batch_stride != 0) add({"--bias_stride", word_of(epilogue.bias_batch_stride)});
  add({"--activation_type", std::string(name_of(epilogue.activation))});
  if (blas.swizzled_a) add({"--swizzleA"});
  return words;
}

io::Columns HipblasltCall::columns() const {
  const Epilogue& epilogue = blas.epilogue;
  const auto mode_of = [](Scaling scaling) {
    return scaling == Scaling::block ? "block" : scale_mode(scaling);
  };
  return {{"transA", letter_of(blas.a)},
          {"transB", letter_of(blas.b)},
          {"grouped_gemm", "0"},
          {"batch_count", word_of(blas.batch)},
          {"m", word_of(blas.m)},
          {"n", word_of(blas.n)},
          {"k", word_of(blas.k)},
          {"alpha", word_of(alpha)},
          {"lda", word_of(blas.a.ld)},
          {"stride_a", word_of(*blas.a.batch_stride)},
          {"beta", word_of(beta)},
          {"ldb", word_of(blas.b.ld)},
          {"stride_b", word_of(*blas.b.batch_stride)},
          {"ldc", word_of(blas.c.ld)},
          {"stride_c", word_of(*blas.c.batch_stride)},
          {"ldd", word_of(blas.d.ld)},
          {"stride_d", word_of(*blas.d.batch_stride)},
          {"a_type", word_of(blas.a.type)},
          {"b_type", word_of(blas.b.type)},
          {"c_type", word_of(blas.c.type)},
          {"d_type", word_of(blas.d.type)},
          {"compute_type", compute_type},
          {"scaleA", mode_of(blas.a.scaling)},
          {"scaleB", mode_of(blas.b.scaling)},
          {"scaleC", word_of(scales_c)},
          {"scaleD", word_of(epilogue.scales_d)},
          {"amaxD", "0"},
          {"swizzle_a", word_of(blas.swizzled_a)},
          {"swizzle_b", "0"},
          {"activation_type", std::string(name_of(epilogue.activation))},
          {"bias_vector", word_of(epilogue.has_bias)},
          {"bias_type", word_of(epilogue.has_bias ? epilogue.bias_type : blas.d.type)},
          {"aux_type", word_of(blas.d.type)}};
}

double HipblasltCall::flops() const {
  const double each = 2 * static_cast<double>(blas.k) + activation_flops(blas.epilogue.activation);
  return each * static_cast<double>(blas.m) * static_cast<double>(blas.n) * static_cast<double>(blas.batch);
}

double HipblasltCall::bytes() const {
  double total = 0;
  for_each_matrix(blas, [&](char letter, const BlasMatrix& matrix, std::int64_t, std::int64_t columns) {
    // The bench counts four bytes for an element of C, whatever its type.
    const int c_bits = beta != 0 ? 32 : 0;
    total += static_cast<double>(matrix.ld) * static_cast<double>(columns) * static_cast<double>(blas.batch) *
             (letter == 'c' ? c_bits : bits_of(matrix.type)) / 8;
  });
  for (const Operand operand : {Operand::bias, Operand::a_scales, Operand::b_scales})
    total += static_cast<double>(extent_of(problem(), operand).bytes());
  return total;
}

}  // namespace gemmsmith::workload

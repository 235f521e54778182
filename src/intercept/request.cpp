#include "intercept/request.hpp"

#include <cstdlib>
#include <optional>
#include <string_view>

#include "runtime/operand_check.hpp"

namespace gemmsmith::intercept {
namespace {

/// The values of `cublasMath_t`.
enum MathMode : int { kDefaultMath = 0, kTensorOpMath = 1, kTf32Math = 3, kFullPrecisionReduction = 16 };

std::optional<DType> type_of(int type) {
  switch (type) {
    case kF64: return DType::f64;
    case kF32: return DType::f32;
    case kF16: return DType::f16;
    case kBf16: return DType::bf16;
    case kE4m3: return DType::e4m3;
    case kE5m2: return DType::e5m2;
    case kI8: return DType::i8;
    case kI32: return DType::i32;
    default: return std::nullopt;
  }
}

bool may_cut_inputs(int compute_type) {
  return compute_type == kSumF32FromF16 || compute_type == kSumF32FromBf16 || compute_type == kSumF32FromTf32;
}

/// Those that the vendor has too, and that the tuner can therefore compare.
bool are_served_types(DType a, DType b, DType d, int compute_type) {
  if (compute_type == kSumF64) return a == DType::f64 && b == a && d == a;
  if (compute_type == kSumI32) return a == DType::i8 && b == a && d == DType::i32;
  if (is_fp8(a)) return is_fp8(b) && (a == DType::e4m3 || b == DType::e4m3) && is_f32_or_16bit(d);
  return is_f32_or_16bit(a) && b == a && (d == a || d == DType::f32);
}

bool allows_tf32(const GemmCall& call) {
  static const bool forbidden = [] {
    const char* const setting = std::getenv("NVIDIA_TF32_OVERRIDE");
    return setting != nullptr && std::string_view(setting) == "0";
  }();
  const bool by_handle = (call.math_mode & ~kFullPrecisionReduction) != kDefaultMath;
  return call.a.type == kF32 && !forbidden && (by_handle || may_cut_inputs(call.compute_type));
}

double read_scalar(const void* pointer, int compute_type) {
  if (compute_type == kSumF64) return *static_cast<const double*>(pointer);
  if (compute_type == kSumI32) return *static_cast<const std::int32_t*>(pointer);
  return *static_cast<const float*>(pointer);
}

const char* setting_obstacle(const GemmCall& call) {
  const int math = call.math_mode & ~kFullPrecisionReduction;
  const int sums = call.compute_type;
  if (call.pointer_mode != 0) return "calls with alpha or beta in device memory";
  if (math != kDefaultMath && math != kTensorOpMath && math != kTf32Math)
    return "calls in a pedantic or emulated math mode";
  if (sums != kSumF32 && sums != kSumF64 && sums != kSumI32 && !may_cut_inputs(sums))
    return "calls with a 16-bit, pedantic or emulated compute type";
  const auto is_operation = [](int operation) { return operation >= 0 && operation <= 2; };
  if (call.alpha == nullptr || call.beta == nullptr || !is_operation(call.transa) ||
      !is_operation(call.transb)) {
    return "invalid calls";
  }
  return call.m <= 0 || call.n <= 0 || call.k <= 0 || call.batch <= 0 ? "empty products" : nullptr;
}

const char* scale_obstacle(const VendorCall& call, DType inputs) {
  if (call.a_scaling == Scaling::none && call.b_scaling == Scaling::none) return nullptr;
  if (!is_fp8(inputs)) return "calls with scales for other types than FP8";
  if (call.a_scaling <= Scaling::tensor && call.b_scaling <= Scaling::tensor) return nullptr;
  if (call.a_scaling != call.b_scaling) return "calls that mix kinds of scales";
  if (call.gemm.batch > 1) return "batches with rowwise or block scales";
  const bool is_known_layout = call.gemm.transa != 0 && call.gemm.transb == 0 && call.gemm.n % 4 == 0;
  return call.a_scaling == Scaling::block && !is_known_layout ? "calls with block scales in another layout"
                                                              : nullptr;
}

const char* epilogue_obstacle(const Problem& problem, const Scalars& scalars) {
  const Epilogue& epilogue = problem.epilogue;
  // BLAS then reads neither A nor B, so their NaNs must not reach D.
  if (scalars.alpha == 0) return "calls with alpha = 0";
  // The vendor wraps where we saturate.
  if (problem.d.type == DType::i32 && (scalars.alpha != 1 || epilogue != Epilogue{}))
    return "integer products with alpha, beta or an epilogue";
  if (epilogue.reads_c && problem.c.type != problem.d.type) return "calls whose C and D differ in type";
  if (epilogue.has_bias && epilogue.bias_type != problem.d.type && !is_fp8(problem.a.type))
    return "calls whose bias and D differ in type";
  return epilogue.activation == Activation::gelu && !is_16bit(problem.d.type) ? "calls with GELU in 32 bits"
                                                                              : nullptr;
}

workload::BlasMatrix to_blas(const VendorMatrix& matrix, DType type, int operation = 0,
                             Scaling scaling = Scaling::none) {
  return {type, operation != 0, matrix.ld, matrix.batch_stride, scaling};
}

/// `to_problem` mends strides that the vendor refuses.
bool has_same_strides(const Problem& problem, const VendorCall& call) {
  const auto same = [&](const Matrix& ours, const VendorMatrix& theirs) {
    return ours.ld == theirs.ld && (problem.batch == 1 || ours.batch_stride == theirs.batch_stride);
  };
  return same(problem.a, call.gemm.b) && same(problem.b, call.gemm.a) && same(problem.d, call.d) &&
         (!problem.epilogue.reads_c || same(problem.c, call.gemm.c));
}

/// The vendor has one scale for a whole batch, and pads the rows of the weights' block scales to 16 bytes.
void set_scale_strides(Problem& problem) {
  problem.a_scales.batch_stride = problem.b_scales.batch_stride = 0;
  problem.b_scales.ld = (problem.b_scales.ld + 3) / 4 * 4;
}

}  // namespace

Translation translate(const GemmCall& call) { return translate(VendorCall{.gemm = call, .d = call.c}); }

Translation translate(const VendorCall& call) {
  const GemmCall& gemm = call.gemm;
  if (const char* const obstacle = setting_obstacle(gemm)) return Obstacle{obstacle};
  const auto a = type_of(gemm.a.type), b = type_of(gemm.b.type), c = type_of(gemm.c.type),
             d = type_of(call.d.type);
  if (!a || !b || !c || !d || !are_served_types(*a, *b, *d, gemm.compute_type))
    return Obstacle{"calls with complex, 4-bit or mixed types, or 8-bit output"};
  if (const char* const obstacle = scale_obstacle(call, *a)) return Obstacle{obstacle};

  const Scalars scalars{read_scalar(gemm.alpha, gemm.compute_type),
                        read_scalar(gemm.beta, gemm.compute_type)};
  Epilogue epilogue = call.epilogue;
  epilogue.reads_c = scalars.beta != 0;
  const DType usual_bias = is_fp8(*a) && *d == DType::f32 ? DType::bf16 : *d;
  epilogue.bias_type = call.bias_type < 0 ? usual_bias : type_of(call.bias_type).value_or(DType::e8m0);
  Problem problem = workload::to_problem(
      {.m = gemm.m,
       .n = gemm.n,
       .k = gemm.k,
       .batch = gemm.batch,
       .a = to_blas(gemm.a, *a, gemm.transa, call.a_scaling),
       .b = to_blas(gemm.b, *b, gemm.transb, call.b_scaling),
       .c = to_blas(gemm.c, *c),
       .d = to_blas(call.d, *d),
       .epilogue = epilogue,
       .numerics = {.fast_accum = call.fast_accum && is_fp8(*a), .tf32 = allows_tf32(gemm)}});
  if (!has_same_strides(problem, call)) return Obstacle{"invalid calls"};
  if (const char* const obstacle = epilogue_obstacle(problem, scalars)) return Obstacle{obstacle};
  set_scale_strides(problem);

  const Operands operands{.a = gemm.b.data,
                          .b = gemm.a.data,
                          .d = const_cast<void*>(call.d.data),
                          .c = epilogue.reads_c ? gemm.c.data : nullptr,
                          .bias = epilogue.has_bias ? call.bias : nullptr,
                          .a_scales = call.b_scales,
                          .b_scales = call.a_scales};
  return Request{with_alignments_of(problem, operands), operands, scalars, gemm.stream, gemm.multiprocessors};
}

}  // namespace gemmsmith::intercept

#include "backends/cuda/cublaslt/operation.hpp"

#include <algorithm>
#include <string>

#include "core/operands.hpp"
#include "gemmsmith/error.hpp"
#include "gemmsmith/features.hpp"
#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::cublaslt {
namespace {

// By number, because headers before 12.9 lack the names. A library that old declines them.
constexpr auto kWeightScaleMode = static_cast<cublasLtMatmulDescAttributes_t>(31);
constexpr auto kTokenScaleMode = static_cast<cublasLtMatmulDescAttributes_t>(32);
enum class ScaleMode : std::int32_t { outer_vector = 3, vector_128 = 4, block_128x128 = 5 };

using Obstacle = std::optional<std::string_view>;

/// What one call of the library supports. The obstacles below rule out some combinations.
constexpr Features kCallFeatures =
    Features(Feature::batch, Feature::addend, Feature::bias, Activation::none, Activation::relu,
             Activation::gelu)
        .with(DType::f64, DType::f32, DType::f16, DType::bf16, DType::e4m3, DType::e5m2, DType::i8)
        .with(Scaling::none, Scaling::tensor, Scaling::rowwise, Scaling::block);

Obstacle type_obstacle(const Problem& problem) {
  const DType a = problem.a.type;
  const DType b = problem.b.type;
  const DType d = problem.d.type;
  if (a == DType::i8) {
    // Its heuristic may overlook the alignment that it is told, and suggest a kernel that it then refuses.
    if (std::min(alignment_class(problem.a, problem.batch), alignment_class(problem.b, problem.batch)) < 4)
      return "it needs INT8 rows aligned to 4 bytes";
    const Epilogue& epilogue = problem.epilogue;
    const bool bare = !epilogue.reads_c && !epilogue.has_bias && epilogue.activation == Activation::none;
    return d == DType::i32 && bare ? Obstacle() : "it multiplies INT8 only into bare i32";
  }
  if (is_fp8(a)) return is_fp8(d) ? "it is not used for FP8 output" : Obstacle();
  if (a != b) return "it is not used for mixed inputs";
  return d == a || d == DType::f32 ? Obstacle() : "it writes only the inputs' type or f32";
}

Obstacle scale_obstacle(const Problem& problem) {
  const Scales& a = problem.a_scales;
  const Scales& b = problem.b_scales;
  const auto is_shared = [](const Scales& scales) {
    return scales.kind == Scaling::none || (scales.kind == Scaling::tensor && scales.batch_stride == 0);
  };
  if (problem.batch > 1 && !(is_shared(a) && is_shared(b))) return "it takes one scale for a whole batch";
  if ((a.kind == Scaling::rowwise) != (b.kind == Scaling::rowwise)) {
    return "it takes rowwise scales on both inputs or neither";
  }
  if (a.kind != Scaling::block) return {};
  // It cannot be told the strides of block scales, and silently assumes these.
  const auto blocks_k = stages::ceil_div<std::int64_t>(problem.k, scale_block_k(Scaling::block));
  if (a.order != Order::col_major || a.ld != problem.m || problem.m % 4 != 0) {
    return "it takes A's block scales only col_major with ld = M, a multiple of 4";
  }
  if (b.order != Order::row_major || b.ld != stages::round_up<std::int64_t>(blocks_k, 4)) {
    return "it takes B's block scales only row_major with ld = ceil(K / 128) rounded up to a multiple of 4";
  }
  return {};
}

Obstacle epilogue_obstacle(const Problem& problem) {
  const Epilogue& epilogue = problem.epilogue;
  const DType d = problem.d.type;
  if (epilogue.reads_c && problem.c.type != d) return "it needs C of D's type";
  if (epilogue.has_bias && epilogue.bias_type != d && !is_fp8(problem.a.type))
    return "it needs a bias of D's type";
  if (epilogue.has_bias && problem.batch > 1 &&
      bytes_of(epilogue.bias_type, epilogue.bias_batch_stride) % 16 != 0) {
    return "it needs every bias of a batch aligned to 16 bytes";
  }
  // Its GELU is the tanh form too, but no accuracy is promised for it.
  return epilogue.activation == Activation::gelu && !is_16bit(d) ? "its GELU suits only 16 bits" : Obstacle();
}

cublasComputeType_t compute_type(const Problem& problem) {
  const DType type = problem.a.type;
  if (type == DType::f64) return CUBLAS_COMPUTE_64F;
  if (type == DType::i8) return CUBLAS_COMPUTE_32I;
  return type == DType::f32 && problem.numerics.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

/// A run of adjacent elements is one of its columns, whichever our order.
Layout layout_of(const Problem& problem, Operand operand) {
  const Extent extent = extent_of(problem, operand);
  cublasLtMatrixLayout_t handle = nullptr;
  check(library().MatrixLayoutCreate(&handle, data_type(extent.type), extent.run_length(), extent.runs(),
                                     extent.ld),
        "describing a matrix");
  Layout layout(handle);
  const auto set = [handle](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    check(library().MatrixLayoutSetAttribute(handle, attribute, &value, sizeof value), "describing a batch");
  };
  if (problem.batch > 1) {
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(problem.batch));
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, extent.batch_stride);
  }
  return layout;
}

/// The library chooses by whether a pointer is set and how it is aligned, and never follows this one.
const void* placeholder() {
  alignas(256) static const char kAligned = 0;
  return &kAligned;
}

void describe_scales(const Operation& operation, const Problem& problem) {
  if (problem.b_scales.kind != Scaling::none)
    operation.set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, placeholder());
  if (problem.a_scales.kind != Scaling::none)
    operation.set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, placeholder());
  const bool blocks = problem.a_scales.kind == Scaling::block;
  if (blocks || problem.a_scales.kind == Scaling::rowwise) {
    operation.set(kWeightScaleMode, blocks ? ScaleMode::block_128x128 : ScaleMode::outer_vector);
    operation.set(kTokenScaleMode, blocks ? ScaleMode::vector_128 : ScaleMode::outer_vector);
  }
  // Block scales force a promotion every 128 elements.
  if (problem.numerics.fast_accum && !blocks) operation.set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, std::int8_t{1});
}

void describe_epilogue(const Operation& operation, const Problem& problem) {
  const Epilogue& epilogue = problem.epilogue;
  std::uint32_t steps = 0;
  if (epilogue.activation == Activation::relu) steps = CUBLASLT_EPILOGUE_RELU;
  if (epilogue.activation == Activation::gelu) steps = CUBLASLT_EPILOGUE_GELU;
  if (epilogue.has_bias) {
    steps |= CUBLASLT_EPILOGUE_BIAS;
    operation.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, placeholder());
    if (problem.batch > 1) operation.set(CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE, epilogue.bias_batch_stride);
    if (is_fp8(problem.a.type))
      operation.set(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, data_type(epilogue.bias_type));
  }
  if (steps != 0) operation.set(CUBLASLT_MATMUL_DESC_EPILOGUE, steps);
}

}  // namespace

cudaDataType data_type(DType type) {
  switch (type) {
    case DType::f64: return CUDA_R_64F;
    case DType::f32: return CUDA_R_32F;
    case DType::f16: return CUDA_R_16F;
    case DType::bf16: return CUDA_R_16BF;
    case DType::e4m3: return CUDA_R_8F_E4M3;
    case DType::e5m2: return CUDA_R_8F_E5M2;
    case DType::i8: return CUDA_R_8I;
    case DType::i32: return CUDA_R_32I;
    case DType::e4m3_fnuz:
    case DType::e5m2_fnuz:
    case DType::e2m1:
    case DType::u4:
    case DType::e8m0: break;
  }
  throw Unsupported("cuBLASLt is not used for " + std::string(name_of(type)));
}

std::optional<std::string_view> obstacle(const Problem& problem) {
  if (problem.empty() || problem.k == 0) return "it takes no empty matrices";
  if (std::max({problem.m, problem.n, problem.k, problem.batch, problem.a.ld, problem.b.ld, problem.d.ld}) >
      INT32_MAX) {
    return "its sizes have 32 bits";
  }
  if (!kCallFeatures.covers(features_of(problem))) return "it lacks one of the problem's features";
  if (const Obstacle found = type_obstacle(problem)) return found;
  if (const Obstacle found = scale_obstacle(problem)) return found;
  return epilogue_obstacle(problem);
}

Operation describe(const Problem& problem) {
  kCallFeatures.require(problem);
  if (const Obstacle found = obstacle(problem)) {
    throw Unsupported("cuBLASLt cannot run this problem: " + std::string(*found));
  }
  const bool wide = problem.d.type == DType::f64 || problem.d.type == DType::i32;
  Operation operation{.compute_type = compute_type(problem),
                      .scalar_type = wide ? data_type(problem.d.type) : CUDA_R_32F,
                      .weights = layout_of(problem, Operand::b),
                      .tokens = layout_of(problem, Operand::a),
                      .c = layout_of(problem, problem.epilogue.reads_c ? Operand::c : Operand::d),
                      .d = layout_of(problem, Operand::d)};
  cublasLtMatmulDesc_t description = nullptr;
  check(library().MatmulDescCreate(&description, operation.compute_type, operation.scalar_type),
        "describing the product");
  operation.description.reset(description);
  operation.set(CUBLASLT_MATMUL_DESC_TRANSA, problem.b.order == Order::col_major ? CUBLAS_OP_T : CUBLAS_OP_N);
  operation.set(CUBLASLT_MATMUL_DESC_TRANSB, problem.a.order == Order::col_major ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (is_fp8(problem.a.type)) describe_scales(operation, problem);
  describe_epilogue(operation, problem);
  return operation;
}

}  // namespace gemmsmith::cublaslt

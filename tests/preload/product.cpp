#include "product.hpp"

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "reference/encoding.hpp"

namespace cublas_program {
namespace {

namespace reference = gemmsmith::reference;
using gemmsmith::DType;
using enum Matrix::Values;

// Three blocks of K, so that the rows of the weights' block scales are padded.
constexpr int kM = 256, kN = 16, kK = 384, kBlock = 128, kPaddedBlocks = 4;
constexpr int kGuard = 64;

/// PROGRAM_WORKSPACE gives the library a large one, and with "dropped" takes it from cuBLAS again.
std::string_view workspace_setting() {
  const char* const value = std::getenv("PROGRAM_WORKSPACE");
  return value != nullptr ? value : "";
}
int workspace_words() { return workspace_setting().empty() ? 1 << 14 : 1 << 18; }

constexpr double kPoison = 96;
// By number, for headers before 12.9.
constexpr auto kAScaleMode = static_cast<cublasLtMatmulDescAttributes_t>(31);
constexpr auto kBScaleMode = static_cast<cublasLtMatmulDescAttributes_t>(32);
constexpr int kOuterVector = 3, kVector128 = 4, kBlock128x128 = 5;

DType dtype_of(cudaDataType type) {
  switch (static_cast<int>(type)) {
    case CUDA_R_64F: return DType::f64;
    case CUDA_R_16F: return DType::f16;
    case CUDA_R_16BF: return DType::bf16;
    case CUDA_R_8F_E4M3: return DType::e4m3;
    case CUDA_R_8I: return DType::i8;
    case CUDA_R_32I: return DType::i32;
    default: return DType::f32;
  }
}

cudaDataType scalar_type(const Case& spec) {
  if (spec.sums == CUBLAS_COMPUTE_16F) return CUDA_R_16F;
  if (spec.sums == CUBLAS_COMPUTE_64F) return CUDA_R_64F;
  return spec.sums == CUBLAS_COMPUTE_32I ? CUDA_R_32I : CUDA_R_32F;
}

Matrix::Shape shape_of(const Case& spec, int rows, int columns, bool transposed = false) {
  if (transposed) std::swap(rows, columns);
  return {rows, columns, spec.batch, spec.padding, spec.offset, spec.row_major};
}

cublasOperation_t operation(bool transposes) { return transposes ? CUBLAS_OP_T : CUBLAS_OP_N; }

using Layout = std::unique_ptr<cublasLtMatrixLayoutOpaque_t, decltype(&cublasLtMatrixLayoutDestroy)>;

Layout layout_of(const Matrix& matrix, bool tiled = false) {
  cublasLtMatrixLayout_t layout = nullptr;
  require(
      cublasLtMatrixLayoutCreate(&layout, matrix.type, matrix.shape.rows, matrix.shape.columns, matrix.ld),
      "a layout");
  const auto set = [layout](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    require(cublasLtMatrixLayoutSetAttribute(layout, attribute, &value, sizeof value),
            "a layout's attribute");
  };
  set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, matrix.shape.batch);
  if (matrix.shape.batch > 1) set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.stride);
  if (matrix.shape.row_major) set(CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_ORDER_ROW);
  if (tiled) set(CUBLASLT_MATRIX_LAYOUT_ORDER, CUBLASLT_ORDER_COL32);
  return {layout, cublasLtMatrixLayoutDestroy};
}

}  // namespace

void require(int status, const char* what) {
  if (status == 0) return;
  std::fprintf(stderr, "%s failed with status %d\n", what, status);
  std::exit(3);
}

Matrix::Matrix(cudaDataType element_type, const Shape& matrix_shape, Values values, unsigned seed)
    : type(element_type),
      shape(matrix_shape),
      ld((shape.row_major ? shape.columns : shape.rows) + shape.padding),
      stride(ld * (shape.row_major ? shape.rows : shape.columns)),
      host(shape.offset + stride * shape.batch + kGuard, kPoison) {
  const DType dtype = dtype_of(type);
  const std::array<double, 3> choices =
      values == whole ? std::array{-1.0, 0.0, 1.0} : std::array{1.0, 2.0, 0.5};
  std::array<std::uint64_t, 3> codes{};
  std::ranges::transform(choices, codes.begin(),
                         [&](double value) { return reference::encode(dtype, value); });
  const std::uint64_t poison_code = reference::encode(dtype, kPoison);
  std::vector<std::byte> bytes(gemmsmith::bytes_of(dtype, std::ssize(host)));
  for (std::int64_t i = 0; i < std::ssize(host); ++i) {
    seed = seed * 1664525 + 1013904223;
    const unsigned choice = (seed >> 16) % 3;
    if (values != poison) host[i] = choices[choice];
    reference::store_code(dtype, bytes.data(), i, values != poison ? codes[choice] : poison_code);
  }
  void* memory = nullptr;
  require(cudaMalloc(&memory, bytes.size()), "cudaMalloc");
  device_ = {memory, cudaFree};
  require(cudaMemcpy(memory, bytes.data(), bytes.size(), cudaMemcpyHostToDevice), "cudaMemcpy");
  require(cudaStreamSynchronize(nullptr), "cudaMemcpy");
}

std::size_t Matrix::index(int batch, int row, int column) const {
  return shape.offset + batch * stride + (shape.row_major ? row * ld + column : column * ld + row);
}

void* Matrix::data() const {
  return static_cast<std::byte*>(device_.get()) + gemmsmith::bytes_of(dtype_of(type), shape.offset);
}

std::vector<double> Matrix::download() const {
  std::vector<std::byte> bytes(gemmsmith::bytes_of(dtype_of(type), std::ssize(host)));
  require(cudaMemcpy(bytes.data(), device_.get(), bytes.size(), cudaMemcpyDeviceToHost), "cudaMemcpy");
  std::vector<double> values(host.size());
  reference::decode(dtype_of(type), {bytes.data()}, 0, 1, values);
  return values;
}

Product::Product(const Case& spec, cudaStream_t stream)
    : case_(spec),
      stream_(stream),
      a_(spec.inputs, shape_of(spec, kM, kK, spec.transa), whole, 1),
      b_(spec.inputs, shape_of(spec, kK, kN, spec.transb), whole, 2),
      c_(spec.output, shape_of(spec, kM, kN), whole, 3),
      // cuBLAS has no D apart from C.
      d_(spec.output, shape_of(spec, kM, kN), spec.api != Api::lt && spec.beta != 0 ? whole : poison, 3),
      bias_(spec.inputs == CUDA_R_8F_E4M3 ? CUDA_R_16BF : spec.output, {kM}, whole, 4),
      a_scales_(CUDA_R_32F, {kM}, scales, 5),
      b_scales_(CUDA_R_32F, {kM}, scales, 6),
      scalars_(CUDA_R_32F, {}, scales, 7),
      workspace_(CUDA_R_32F, {workspace_words()}, poison, 0) {
  if (spec.api == Api::lt) {
    require(cublasLtCreate(&lt_), "cublasLtCreate");
    return;
  }
  require(cublasCreate(&blas_), "cublasCreate");
  require(cublasSetStream(blas_, stream), "cublasSetStream");
  if (!workspace_setting().empty())
    require(cublasSetWorkspace(blas_, workspace_.data(), workspace_words() * sizeof(float)), "a workspace");
  if (workspace_setting() == "dropped") require(cublasSetStream(blas_, stream), "cublasSetStream");
  if (spec.tf32) require(cublasSetMathMode(blas_, CUBLAS_TF32_TENSOR_OP_MATH), "a math mode");
  if (spec.oddity == Oddity::pedantic_math)
    require(cublasSetMathMode(blas_, CUBLAS_PEDANTIC_MATH), "a math mode");
  if (spec.oddity == Oddity::few_multiprocessors) require(cublasSetSmCountTarget(blas_, 2), "a target");
  if (spec.oddity == Oddity::device_scalars)
    require(cublasSetPointerMode(blas_, CUBLAS_POINTER_MODE_DEVICE), "a pointer mode");
}

Product::~Product() {
  require(lt_ != nullptr ? cublasLtDestroy(lt_) : cublasDestroy(blas_), "destroying a handle");
}

cublasStatus_t Product::launch() {
  // So that a product in place can be repeated.
  if (case_.api != Api::lt && case_.beta != 0) {
    const std::size_t bytes = gemmsmith::bytes_of(dtype_of(d_.type), d_.stride * case_.batch);
    require(cudaMemcpyAsync(d_.data(), c_.data(), bytes, cudaMemcpyDeviceToDevice, stream_), "restoring C");
  }
  const std::uint64_t alpha = reference::encode(dtype_of(scalar_type(case_)), case_.alpha);
  const std::uint64_t beta = reference::encode(dtype_of(scalar_type(case_)), case_.beta);
  const auto launch_with = case_.api == Api::lt ? &Product::launch_matmul : &Product::launch_gemm;
  return case_.oddity == Oddity::device_scalars ? (this->*launch_with)(scalars_.data(), scalars_.data())
                                                : (this->*launch_with)(&alpha, &beta);
}

cublasStatus_t Product::launch_gemm(const void* alpha, const void* beta) {
  const cublasOperation_t ta = operation(case_.transa), tb = operation(case_.transb);
  const int lda = case_.oddity == Oddity::short_ld ? 1 : a_.ld;
  const auto typed = [&]<typename T>(auto single, auto batched) {
    const auto in = [](const void* pointer) { return static_cast<const T*>(pointer); };
    auto* const c = static_cast<T*>(d_.data());
    return case_.batch == 1
               ? single(blas_, ta, tb, kM, kN, kK, in(alpha), in(a_.data()), lda, in(b_.data()), b_.ld,
                        in(beta), c, d_.ld)
               : batched(blas_, ta, tb, kM, kN, kK, in(alpha), in(a_.data()), lda, a_.stride, in(b_.data()),
                         b_.ld, b_.stride, in(beta), c, d_.ld, d_.stride, case_.batch);
  };
  const auto single = [&](auto function, auto... last) {
    return function(blas_, ta, tb, kM, kN, kK, static_cast<const float*>(alpha), a_.data(), a_.type, lda,
                    b_.data(), b_.type, b_.ld, static_cast<const float*>(beta), d_.data(), d_.type, d_.ld,
                    last...);
  };
  const auto batched = [&](auto function) {
    return function(blas_, ta, tb, kM, kN, kK, alpha, a_.data(), a_.type, lda, a_.stride, b_.data(), b_.type,
                    b_.ld, b_.stride, beta, d_.data(), d_.type, d_.ld, d_.stride, case_.batch, case_.sums,
                    CUBLAS_GEMM_DEFAULT);
  };
  if (case_.api == Api::sgemm_ex) return single(cublasSgemmEx);
  if (case_.api == Api::gemm_ex_64) {
    return case_.batch == 1 ? single(cublasGemmEx_64, case_.sums, CUBLAS_GEMM_DEFAULT)
                            : batched(cublasGemmStridedBatchedEx_64);
  }
  if (case_.api == Api::gemm_ex) {
    // These two are overloaded.
    return case_.batch == 1 ? single([](auto... all) { return cublasGemmEx(all...); }, case_.sums,
                                     CUBLAS_GEMM_DEFAULT_TENSOR_OP)
                            : batched([](auto... all) { return cublasGemmStridedBatchedEx(all...); });
  }
  if (case_.inputs == CUDA_R_64F) return typed.operator()<double>(cublasDgemm, cublasDgemmStridedBatched);
  if (case_.inputs == CUDA_R_32F) return typed.operator()<float>(cublasSgemm, cublasSgemmStridedBatched);
  return typed.operator()<__half>(cublasHgemm, cublasHgemmStridedBatched);
}

cublasStatus_t Product::launch_matmul(const void* alpha, const void* beta) {
  cublasLtMatmulDesc_t description = nullptr;
  require(cublasLtMatmulDescCreate(&description, case_.sums, scalar_type(case_)), "a description");
  const auto set = [description](cublasLtMatmulDescAttributes_t attribute, auto value) {
    require(cublasLtMatmulDescSetAttribute(description, attribute, &value, sizeof value), "an attribute");
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, operation(case_.transa));
  set(CUBLASLT_MATMUL_DESC_TRANSB, operation(case_.transb));
  set(CUBLASLT_MATMUL_DESC_EPILOGUE, case_.epilogue);
  if ((case_.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias_.data());
  if (case_.scales != Scales::none) {
    set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, a_scales_.data());
    set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, b_scales_.data());
  }
  if (case_.scales >= Scales::rowwise) {
    set(kAScaleMode, case_.scales == Scales::block ? kBlock128x128 : kOuterVector);
    set(kBScaleMode, case_.scales == Scales::block ? kVector128 : kOuterVector);
  }
  if (case_.oddity == Oddity::device_scalars)
    set(CUBLASLT_MATMUL_DESC_POINTER_MODE, CUBLASLT_POINTER_MODE_DEVICE);
  if (case_.oddity == Oddity::few_multiprocessors) set(CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, 2);
  if (case_.oddity == Oddity::largest_of_d) set(CUBLASLT_MATMUL_DESC_AMAX_D_POINTER, scalars_.data());
  const cublasStatus_t status = cublasLtMatmul(
      lt_, description, alpha, a_.data(), layout_of(a_, case_.oddity == Oddity::tiled_order).get(), b_.data(),
      layout_of(b_).get(), beta, c_.data(), layout_of(c_).get(), d_.data(), layout_of(d_).get(), nullptr,
      workspace_.data(), workspace_words() * sizeof(float), stream_);
  require(cublasLtMatmulDescDestroy(description), "destroying a description");
  return status;
}

double Product::expected(int batch, int row, int column) const {
  double sum = 0;
  for (int block = 0; block < kK / kBlock; ++block) {
    double part = 0;
    for (int l = block * kBlock; l < (block + 1) * kBlock; ++l) {
      part += (case_.transa ? a_.at(batch, l, row) : a_.at(batch, row, l)) *
              (case_.transb ? b_.at(batch, column, l) : b_.at(batch, l, column));
    }
    if (case_.scales == Scales::tensor) part *= a_scales_.host[0] * b_scales_.host[0];
    if (case_.scales == Scales::rowwise) part *= a_scales_.host[row] * b_scales_.host[column];
    if (case_.scales == Scales::block)
      part *= a_scales_.host[row / kBlock * kPaddedBlocks + block] * b_scales_.host[block * kN + column];
    sum += part;
  }
  double x = case_.alpha * sum + case_.beta * c_.at(batch, row, column);
  if ((case_.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) x += bias_.host[row];
  if ((case_.epilogue & CUBLASLT_EPILOGUE_RELU) != 0) x = std::max(x, 0.0);
  if ((case_.epilogue & CUBLASLT_EPILOGUE_GELU) != 0)
    x *= (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x))) / 2;
  return x;
}

std::string Product::verdict() const {
  std::vector<double> actual = d_.download();
  if (actual == d_.host) return "unwritten";
  for (int batch = 0; batch < case_.batch; ++batch) {
    for (int row = 0; row < kM; ++row) {
      for (int column = 0; column < kN; ++column) {
        const std::size_t index = d_.index(batch, row, column);
        const double want = reference::round_to(dtype_of(d_.type), expected(batch, row, column));
        // Only GELU is inexact: by a step of bf16, and the GPU's tanh, where |x| < 8.
        const double slack =
            (case_.epilogue & CUBLASLT_EPILOGUE_GELU) != 0 ? std::abs(want) / 128 + 0x1p-8 : 0;
        if (!(std::abs(actual[index] - want) <= slack))
          return "element " + std::to_string(index) + " is " + std::to_string(actual[index]) + ", not " +
                 std::to_string(want);
        actual[index] = d_.host[index];
      }
    }
  }
  if (actual != d_.host) return "written out of bounds";
  return workspace_setting().empty() || workspace_.download() == workspace_.host ? "right"
                                                                                 : "right, in its workspace";
}

}  // namespace cublas_program

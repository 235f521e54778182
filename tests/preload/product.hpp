// One product as a program asks it of cuBLAS or cuBLASLt, in their column-major terms.
#pragma once

#include <cublasLt.h>

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace cublas_program {

enum class Api : std::uint8_t { typed, sgemm_ex, gemm_ex, gemm_ex_64, lt };
enum class Scales : std::uint8_t { none, tensor, rowwise, block };

/// A setting that gemmsmith must leave to the vendor.
enum class Oddity : std::uint8_t {
  none,
  device_scalars,
  pedantic_math,
  few_multiprocessors,
  short_ld,
  largest_of_d,
  tiled_order
};

struct Case {
  const char* name;
  Api api = Api::gemm_ex;
  cudaDataType inputs = CUDA_R_16BF;
  cudaDataType output = inputs;
  cublasComputeType_t sums = CUBLAS_COMPUTE_32F;
  bool transa = true;
  bool transb = false;
  int batch = 1;
  int padding = 0;  ///< Of every leading dimension.
  int offset = 0;   ///< Of the matrices from an aligned address, in elements.
  double alpha = 1;
  double beta = 0;
  bool tf32 = false;
  bool row_major = false;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  Scales scales = Scales::none;
  Oddity oddity = Oddity::none;
};

/// Each has a table key of its own.
const std::vector<Case>& servable_cases();
const std::vector<Case>& vendors_cases();

/// Ends the program unless the status is success.
void require(int status, const char* what);

/// Small whole numbers, or powers of two, on the host and on the device. Every order of summation is exact.
class Matrix {
 public:
  enum class Values : std::uint8_t { whole, scales, poison };
  struct Shape {
    int rows = 1;
    int columns = 1;
    int batch = 1;
    int padding = 0;
    int offset = 0;
    bool row_major = false;
  };

  Matrix(cudaDataType element_type, const Shape& matrix_shape, Values values, unsigned seed);

  [[nodiscard]] std::size_t index(int batch, int row, int column) const;
  [[nodiscard]] double at(int batch, int row, int column) const { return host[index(batch, row, column)]; }
  [[nodiscard]] void* data() const;
  /// All that the device holds now, padding and guard zone included.
  [[nodiscard]] std::vector<double> download() const;

  cudaDataType type;
  Shape shape;
  int ld;
  long long stride;
  std::vector<double> host;

 private:
  std::shared_ptr<void> device_;
};

class Product {
 public:
  Product(const Case& spec, cudaStream_t stream);
  Product(const Product&) = delete;
  Product& operator=(const Product&) = delete;
  ~Product();

  cublasStatus_t launch();
  /// "right", "unwritten", or where it is wrong. The stream must have finished.
  [[nodiscard]] std::string verdict() const;

 private:
  cublasStatus_t launch_gemm(const void* alpha, const void* beta);
  cublasStatus_t launch_matmul(const void* alpha, const void* beta);
  [[nodiscard]] double expected(int batch, int row, int column) const;

  Case case_;
  cudaStream_t stream_;
  cublasHandle_t blas_ = nullptr;
  cublasLtHandle_t lt_ = nullptr;
  Matrix a_, b_, c_, d_, bias_, a_scales_, b_scales_, scalars_, workspace_;
};

}  // namespace cublas_program

#include "product.hpp"

namespace cublas_program {

const std::vector<Case>& servable_cases() {
  using enum Api;
  static const std::vector<Case> cases = {
      {.name = "linear"},
      {.name = "padded", .transa = false, .padding = 8, .alpha = 0.5, .beta = 2},
      {.name = "unaligned", .inputs = CUDA_R_16F, .transb = true, .padding = 1, .offset = 1},
      {.name = "batched", .output = CUDA_R_32F, .batch = 3, .padding = 8},
      {.name = "integers", .inputs = CUDA_R_8I, .output = CUDA_R_32I, .sums = CUBLAS_COMPUTE_32I},
      {.name = "long", .api = gemm_ex_64, .transa = false, .transb = true},
      {.name = "long_batched", .api = gemm_ex_64, .batch = 2, .beta = 1},
      {.name = "sgemm_ex", .api = sgemm_ex, .inputs = CUDA_R_16F, .output = CUDA_R_32F},
      {.name = "sgemm", .api = typed, .inputs = CUDA_R_32F, .transa = false, .beta = -1},
      {.name = "sgemm_tf32", .api = typed, .inputs = CUDA_R_32F, .batch = 2, .tf32 = true},
      {.name = "dgemm", .api = typed, .inputs = CUDA_R_64F, .sums = CUBLAS_COMPUTE_64F, .alpha = 3},
      {.name = "dgemm_batched", .api = typed, .inputs = CUDA_R_64F, .sums = CUBLAS_COMPUTE_64F, .batch = 2},
      {.name = "bias", .api = lt, .epilogue = CUBLASLT_EPILOGUE_BIAS},
      {.name = "relu", .api = lt, .padding = 8, .beta = 1, .epilogue = CUBLASLT_EPILOGUE_RELU_BIAS},
      {.name = "gelu", .api = lt, .alpha = 0.125, .epilogue = CUBLASLT_EPILOGUE_GELU_BIAS},
      {.name = "shared_bias", .api = lt, .batch = 2, .epilogue = CUBLASLT_EPILOGUE_BIAS},
      {.name = "row_major",
       .api = lt,
       .inputs = CUDA_R_16F,
       .transa = false,
       .padding = 8,
       .beta = 1,
       .row_major = true},
      {.name = "fp8_tensor",
       .api = lt,
       .inputs = CUDA_R_8F_E4M3,
       .output = CUDA_R_16BF,
       .epilogue = CUBLASLT_EPILOGUE_BIAS,
       .scales = Scales::tensor},
      {.name = "fp8_rowwise",
       .api = lt,
       .inputs = CUDA_R_8F_E4M3,
       .output = CUDA_R_16BF,
       .scales = Scales::rowwise},
      {.name = "fp8_block",
       .api = lt,
       .inputs = CUDA_R_8F_E4M3,
       .output = CUDA_R_32F,
       .scales = Scales::block},
  };
  return cases;
}

/// Most are a servable case but for one setting, so a row would match them.
const std::vector<Case>& vendors_cases() {
  using enum Api;
  constexpr auto kBias = CUBLASLT_EPILOGUE_BIAS;
  static const std::vector<Case> cases = {
      {.name = "device_scalars", .oddity = Oddity::device_scalars},
      {.name = "pedantic_math", .oddity = Oddity::pedantic_math},
      {.name = "pedantic_sums", .sums = CUBLAS_COMPUTE_32F_PEDANTIC},
      {.name = "few_multiprocessors", .oddity = Oddity::few_multiprocessors},
      {.name = "short_ld", .oddity = Oddity::short_ld},
      {.name = "zero_alpha", .alpha = 0},
      {.name = "integer_alpha",
       .inputs = CUDA_R_8I,
       .output = CUDA_R_32I,
       .sums = CUBLAS_COMPUTE_32I,
       .alpha = 2},
      {.name = "hgemm", .api = typed, .inputs = CUDA_R_16F, .sums = CUBLAS_COMPUTE_16F},
      {.name = "hgemm_batched", .api = typed, .inputs = CUDA_R_16F, .sums = CUBLAS_COMPUTE_16F, .batch = 2},
      {.name = "lt_device_scalars", .api = lt, .epilogue = kBias, .oddity = Oddity::device_scalars},
      {.name = "lt_few_multiprocessors", .api = lt, .epilogue = kBias, .oddity = Oddity::few_multiprocessors},
      {.name = "largest_of_d", .api = lt, .epilogue = kBias, .oddity = Oddity::largest_of_d},
      {.name = "tiled_order", .api = lt, .epilogue = kBias, .oddity = Oddity::tiled_order},
      {.name = "auxiliary", .api = lt, .epilogue = CUBLASLT_EPILOGUE_GELU_AUX_BIAS},
      {.name = "row_major_bias", .api = lt, .row_major = true, .epilogue = kBias},
      {.name = "fp8_output", .api = lt, .inputs = CUDA_R_8F_E4M3, .scales = Scales::tensor},
  };
  return cases;
}

}  // namespace cublas_program

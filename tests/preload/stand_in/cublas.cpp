#include <cublasLt.h>
#include <cublas_v2.h>

#include "stand_in.hpp"

struct cublasContext {
  cudaStream_t stream = nullptr;
  cublasPointerMode_t pointer_mode = CUBLAS_POINTER_MODE_HOST;
  cublasMath_t math_mode = CUBLAS_DEFAULT_MATH;
  int multiprocessors = 0;
};

namespace {

template <typename Value>
cublasStatus_t answer(Value* place, Value value) {
  *place = value;
  return CUBLAS_STATUS_SUCCESS;
}

/// Like the real one, it passes the work on to cuBLASLt's public function.
template <typename... Values>
cublasStatus_t product(const char* name, cublasHandle_t handle, int lda, Values... values) {
  print_call(name, lda, values...);
  cublasLtMatmul(reinterpret_cast<cublasLtHandle_t>(handle), nullptr, nullptr, nullptr, nullptr, nullptr,
                 nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, 0, handle->stream);
  return lda > 1 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) { return answer(handle, new cublasContext); }

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t, void*, size_t) { return CUBLAS_STATUS_SUCCESS; }

// NOLINTBEGIN(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name)
#define SETTING(name, field)                                                                     \
  cublasStatus_t cublasSet##name(cublasHandle_t handle, decltype(cublasContext::field) value) {  \
    return answer(&handle->field, value);                                                        \
  }                                                                                              \
  cublasStatus_t cublasGet##name(cublasHandle_t handle, decltype(cublasContext::field)* value) { \
    return answer(value, handle->field);                                                         \
  }

SETTING(Stream_v2, stream)
SETTING(PointerMode_v2, pointer_mode)
SETTING(MathMode, math_mode)
SETTING(SmCountTarget, multiprocessors)

#define TYPED_GEMMS(single, batched, T)                                                                   \
  cublasStatus_t single(cublasHandle_t handle, cublasOperation_t ta, cublasOperation_t tb, int m, int n,  \
                        int k, const T* alpha, const T* a, int lda, const T* b, int ldb, const T* beta,   \
                        T* c, int ldc) {                                                                  \
    return product(#single, handle, lda, ta, tb, m, n, k, alpha, a, b, ldb, beta, c, ldc);                \
  }                                                                                                       \
  cublasStatus_t batched(cublasHandle_t handle, cublasOperation_t ta, cublasOperation_t tb, int m, int n, \
                         int k, const T* alpha, const T* a, int lda, long long sa, const T* b, int ldb,   \
                         long long sb, const T* beta, T* c, int ldc, long long sc, int batch) {           \
    return product(#batched, handle, lda, ta, tb, m, n, k, alpha, a, sa, b, ldb, sb, beta, c, ldc, sc,    \
                   batch);                                                                                \
  }

#define MIXED_GEMMS(single, batched, Size)                                                                   \
  cublasStatus_t single(cublasHandle_t handle, cublasOperation_t ta, cublasOperation_t tb, Size m, Size n,   \
                        Size k, const void* alpha, const void* a, cudaDataType a_type, Size lda,             \
                        const void* b, cudaDataType b_type, Size ldb, const void* beta, void* c,             \
                        cudaDataType c_type, Size ldc, cublasComputeType_t sums,                             \
                        cublasGemmAlgo_t algorithm) {                                                        \
    return product(#single, handle, lda, ta, tb, m, n, k, alpha, a, a_type, b, b_type, ldb, beta, c, c_type, \
                   ldc, sums, algorithm);                                                                    \
  }                                                                                                          \
  cublasStatus_t batched(cublasHandle_t handle, cublasOperation_t ta, cublasOperation_t tb, Size m, Size n,  \
                         Size k, const void* alpha, const void* a, cudaDataType a_type, Size lda,            \
                         long long sa, const void* b, cudaDataType b_type, Size ldb, long long sb,           \
                         const void* beta, void* c, cudaDataType c_type, Size ldc, long long sc, Size batch, \
                         cublasComputeType_t sums, cublasGemmAlgo_t algorithm) {                             \
    return product(#batched, handle, lda, ta, tb, m, n, k, alpha, a, a_type, sa, b, b_type, ldb, sb, beta,   \
                   c, c_type, ldc, sc, batch, sums, algorithm);                                              \
  }

TYPED_GEMMS(cublasDgemm_v2, cublasDgemmStridedBatched, double)
TYPED_GEMMS(cublasSgemm_v2, cublasSgemmStridedBatched, float)
TYPED_GEMMS(cublasHgemm, cublasHgemmStridedBatched, __half)
MIXED_GEMMS(cublasGemmEx, cublasGemmStridedBatchedEx, int)
MIXED_GEMMS(cublasGemmEx_64, cublasGemmStridedBatchedEx_64, int64_t)

cublasStatus_t cublasSgemmEx(cublasHandle_t handle, cublasOperation_t ta, cublasOperation_t tb, int m, int n,
                             int k, const float* alpha, const void* a, cudaDataType a_type, int lda,
                             const void* b, cudaDataType b_type, int ldb, const float* beta, void* c,
                             cudaDataType c_type, int ldc) {
  return product("cublasSgemmEx", handle, lda, ta, tb, m, n, k, alpha, a, a_type, b, b_type, ldb, beta, c,
                 c_type, ldc);
}
// NOLINTEND(bugprone-macro-parentheses,readability-inconsistent-declaration-parameter-name)

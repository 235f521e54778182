// The functions that stand in for the vendor's, compiled once for each GEMMSMITH_CUDA_MAJOR. Each has only
// the symbol version of the library that it wraps. So a process may hold cuBLAS 12 and 13 at once, and one
// that probes for cuBLAS with `dlsym` does not find us.
#include "loader.hpp"

#define TEXT_OF(word) #word
#define TEXT(word) TEXT_OF(word)
#define JOINED(left, right) left##right
#define JOIN(left, right) JOINED(left, right)

#define LIBRARY(stem) "lib" #stem ".so." TEXT(GEMMSMITH_CUDA_MAJOR)
#define OURS(name) JOIN(wrap_##name##_, GEMMSMITH_CUDA_MAJOR)

/// Begins the definition of a wrapper. Its parameters follow.
#define WRAPPER(stem, name)                                          \
  __asm__(".symver " TEXT(OURS(name)) ", " #name "@" LIBRARY(stem)); \
  extern "C" GEMMSMITH_API int OURS(name)

#define VENDORS_AS(stem, name, ...)                             \
  [] {                                                          \
    static constinit VendorSymbol symbol(#name, LIBRARY(stem)); \
    return symbol.as<__VA_ARGS__>();                            \
  }()
#define VENDORS(stem, name) VENDORS_AS(stem, name, decltype(OURS(name)))

namespace gemmsmith::preload {
namespace {

using intercept::GemmCall;
using Handle = void*;
using Data = const void*;
using Stride = long long;
constexpr int kSuccess = 0;

bool read_settings(Handle handle, GemmCall& call) {
  call.handle = handle;
  return VENDORS_AS(cublas, cublasGetStream_v2, int(Handle, Handle*))(handle, &call.stream) == kSuccess &&
         VENDORS_AS(cublas, cublasGetPointerMode_v2, int(Handle, int*))(handle, &call.pointer_mode) ==
             kSuccess &&
         VENDORS_AS(cublas, cublasGetMathMode, int(Handle, int*))(handle, &call.math_mode) == kSuccess &&
         VENDORS_AS(cublas, cublasGetSmCountTarget, int(Handle, int*))(handle, &call.multiprocessors) ==
             kSuccess;
}

template <typename Forward>
int gemm(Handle handle, GemmCall call, const Forward& forward) {
  if (inside_vendor) return forward();
  if (hooks() != nullptr && read_settings(handle, call) && hooks()->gemm(call)) return kSuccess;
  inside_vendor = true;
  const int status = forward();
  inside_vendor = false;
  return status;
}

int instantiated(int status, const Handle* executable, Handle graph) {
  if (status == kSuccess && hooks_in_use() != nullptr) hooks_in_use()->instantiated(*executable, graph);
  return status;
}

int launched(int status, Handle executable) {
  if (status == kSuccess && hooks_in_use() != nullptr) hooks_in_use()->launched(executable);
  return status;
}

/// Comes first, since another thread may get the address as soon as it is free.
Handle forgotten(Handle graph) {
  if (hooks_in_use() != nullptr) hooks_in_use()->destroying(graph);
  return graph;
}

/// cuBLAS drops a handle's workspace whenever its stream is set.
Handle without_workspace(Handle handle) {
  if (hooks_in_use() != nullptr) hooks_in_use()->workspace_set(handle, {});
  return handle;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define TYPED_GEMMS(single, batched, type, sums)                                                            \
  WRAPPER(cublas, single)                                                                                   \
  (Handle handle, int ta, int tb, int m, int n, int k, Data alpha, Data a, int lda, Data b, int ldb,        \
   Data beta, Data c, int ldc) {                                                                            \
    return gemm(                                                                                            \
        handle, {ta, tb, m, n, k, alpha, {a, type, lda}, {b, type, ldb}, beta, {c, type, ldc}, sums}, [&] { \
          return VENDORS(cublas, single)(handle, ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);     \
        });                                                                                                 \
  }                                                                                                         \
  WRAPPER(cublas, batched)                                                                                  \
  (Handle handle, int ta, int tb, int m, int n, int k, Data alpha, Data a, int lda, Stride sa, Data b,      \
   int ldb, Stride sb, Data beta, Data c, int ldc, Stride sc, int batch) {                                  \
    const GemmCall call{                                                                                    \
        ta,   tb,   m, n, k, alpha, {a, type, lda, sa}, {b, type, ldb, sb}, beta, {c, type, ldc, sc},       \
        sums, batch};                                                                                       \
    return gemm(handle, call, [&] {                                                                         \
      return VENDORS(cublas, batched)(handle, ta, tb, m, n, k, alpha, a, lda, sa, b, ldb, sb, beta, c, ldc, \
                                      sc, batch);                                                           \
    });                                                                                                     \
  }

#define MIXED_GEMMS(single, batched, Size)                                                                   \
  WRAPPER(cublas, single)                                                                                    \
  (Handle handle, int ta, int tb, Size m, Size n, Size k, Data alpha, Data a, int a_type, Size lda, Data b,  \
   int b_type, Size ldb, Data beta, Data c, int c_type, Size ldc, int sums, int algorithm) {                 \
    const GemmCall call{ta,  tb, m, n, k, alpha, {a, a_type, lda}, {b, b_type, ldb}, beta, {c, c_type, ldc}, \
                        sums};                                                                               \
    return gemm(handle, call, [&] {                                                                          \
      return VENDORS(cublas, single)(handle, ta, tb, m, n, k, alpha, a, a_type, lda, b, b_type, ldb, beta,   \
                                     c, c_type, ldc, sums, algorithm);                                       \
    });                                                                                                      \
  }                                                                                                          \
  WRAPPER(cublas, batched)                                                                                   \
  (Handle handle, int ta, int tb, Size m, Size n, Size k, Data alpha, Data a, int a_type, Size lda,          \
   Stride sa, Data b, int b_type, Size ldb, Stride sb, Data beta, Data c, int c_type, Size ldc, Stride sc,   \
   Size batch, int sums, int algorithm) {                                                                    \
    const GemmCall call{                                                                                     \
        ta,   tb,   m, n, k, alpha, {a, a_type, lda, sa}, {b, b_type, ldb, sb}, beta, {c, c_type, ldc, sc},  \
        sums, batch};                                                                                        \
    return gemm(handle, call, [&] {                                                                          \
      return VENDORS(cublas, batched)(handle, ta, tb, m, n, k, alpha, a, a_type, lda, sa, b, b_type, ldb,    \
                                      sb, beta, c, c_type, ldc, sc, batch, sums, algorithm);                 \
    });                                                                                                      \
  }

#define INSTANTIATE(name, Options)                                                             \
  WRAPPER(cudart, name)(Handle * executable, Handle graph, Options options) {                  \
    return instantiated(VENDORS(cudart, name)(executable, graph, options), executable, graph); \
  }

#define LAUNCH(name)                                                        \
  WRAPPER(cudart, name)(Handle executable, Handle stream) {                 \
    return launched(VENDORS(cudart, name)(executable, stream), executable); \
  }

#define DESTROY(name) \
  WRAPPER(cudart, name)(Handle graph) { return VENDORS(cudart, name)(forgotten(graph)); }
// NOLINTEND(bugprone-macro-parentheses)

TYPED_GEMMS(cublasDgemm_v2, cublasDgemmStridedBatched, intercept::kF64, intercept::kSumF64)
TYPED_GEMMS(cublasSgemm_v2, cublasSgemmStridedBatched, intercept::kF32, intercept::kSumF32)
TYPED_GEMMS(cublasHgemm, cublasHgemmStridedBatched, intercept::kF16, intercept::kSumF16)
MIXED_GEMMS(cublasGemmEx, cublasGemmStridedBatchedEx, int)
MIXED_GEMMS(cublasGemmEx_64, cublasGemmStridedBatchedEx_64, std::int64_t)

WRAPPER(cublas, cublasSgemmEx)
(Handle handle, int ta, int tb, int m, int n, int k, Data alpha, Data a, int a_type, int lda, Data b,
 int b_type, int ldb, Data beta, Data c, int c_type, int ldc) {
  const GemmCall call{ta, tb, m, n, k, alpha, {a, a_type, lda}, {b, b_type, ldb}, beta, {c, c_type, ldc}};
  return gemm(handle, call, [&] {
    return VENDORS(cublas, cublasSgemmEx)(handle, ta, tb, m, n, k, alpha, a, a_type, lda, b, b_type, ldb,
                                          beta, c, c_type, ldc);
  });
}

WRAPPER(cublas, cublasSetWorkspace_v2)(Handle handle, void* workspace, std::size_t bytes) {
  const int status = VENDORS(cublas, cublasSetWorkspace_v2)(handle, workspace, bytes);
  if (status == kSuccess && hooks() != nullptr) hooks()->workspace_set(handle, {workspace, bytes});
  return status;
}

WRAPPER(cublas, cublasSetStream_v2)(Handle handle, Handle stream) {
  return VENDORS(cublas, cublasSetStream_v2)(without_workspace(handle), stream);
}

WRAPPER(cublas, cublasDestroy_v2)(Handle handle) {
  return VENDORS(cublas, cublasDestroy_v2)(without_workspace(handle));
}

WRAPPER(cublasLt, cublasLtMatmul)
(Handle handle, Handle description, Data alpha, Data a, Handle a_layout, Data b, Handle b_layout, Data beta,
 Data c, Handle c_layout, Data d, Handle d_layout, Data algorithm, void* workspace,
 std::size_t workspace_bytes, Handle stream) {
  using Getter = int(Handle, int, void*, std::size_t, std::size_t*);
  if (!inside_vendor && handle != nullptr && hooks() != nullptr &&
      hooks()->matmul({description,
                       alpha,
                       {a, a_layout},
                       {b, b_layout},
                       beta,
                       {c, c_layout},
                       {d, d_layout},
                       {workspace, workspace_bytes},
                       stream,
                       VENDORS_AS(cublasLt, cublasLtMatmulDescGetAttribute, Getter),
                       VENDORS_AS(cublasLt, cublasLtMatrixLayoutGetAttribute, Getter)})) {
    return kSuccess;
  }
  return VENDORS(cublasLt, cublasLtMatmul)(handle, description, alpha, a, a_layout, b, b_layout, beta, c,
                                           c_layout, d, d_layout, algorithm, workspace, workspace_bytes,
                                           stream);
}

INSTANTIATE(cudaGraphInstantiate, unsigned long long)
INSTANTIATE(cudaGraphInstantiateWithFlags, unsigned long long)
INSTANTIATE(cudaGraphInstantiateWithParams, void*)
INSTANTIATE(cudaGraphInstantiateWithParams_ptsz, void*)
LAUNCH(cudaGraphLaunch)
LAUNCH(cudaGraphLaunch_ptsz)
DESTROY(cudaGraphDestroy)
DESTROY(cudaGraphExecDestroy)

WRAPPER(cudart, cudaGraphExecUpdate)(Handle executable, Handle graph, void* result) {
  return instantiated(VENDORS(cudart, cudaGraphExecUpdate)(executable, graph, result), &executable, graph);
}

}  // namespace gemmsmith::preload

#include <cublasLt.h>

#include <map>

#include "stand_in.hpp"

struct cublasLtContext {};

namespace {

/// As strict about sizes as the real descriptors. An attribute that was never set is unknown, as a new one is
/// to an old library.
class Descriptor {
 public:
  template <typename Handle>
  static Descriptor& of(Handle handle) {
    return *reinterpret_cast<Descriptor*>(handle);
  }

  template <typename Value>
  Descriptor* with(int attribute, Value value) {
    set(attribute, &value, sizeof value);
    return this;
  }

  cublasStatus_t set(int attribute, const void* value, std::size_t bytes) {
    attributes_[attribute].assign(static_cast<const char*>(value), bytes);
    return CUBLAS_STATUS_SUCCESS;
  }

  cublasStatus_t get(int attribute, void* value, std::size_t bytes, std::size_t* written) const {
    const auto found = attributes_.find(attribute);
    if (found == attributes_.end() || found->second.size() != bytes) return CUBLAS_STATUS_INVALID_VALUE;
    *written = found->second.copy(static_cast<char*>(value), bytes);
    return CUBLAS_STATUS_SUCCESS;
  }

 private:
  std::map<int, std::string> attributes_;
};

template <typename Handle>
cublasStatus_t create(Handle* handle, auto* object) {
  *handle = reinterpret_cast<Handle>(object);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy(auto* object) {
  delete object;
  return CUBLAS_STATUS_SUCCESS;
}

long long leading_dimension(cublasLtMatrixLayout_t layout) {
  std::int64_t ld = 0;
  std::size_t written = 0;
  Descriptor::of(layout).get(CUBLASLT_MATRIX_LAYOUT_LD, &ld, sizeof ld, &written);
  return ld;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle, new cublasLtContext); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return destroy(handle); }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* description, cublasComputeType_t sums,
                                        cudaDataType_t scalars) {
  return create(description, (new Descriptor)
                                 ->with(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, sums)
                                 ->with(CUBLASLT_MATMUL_DESC_SCALE_TYPE, scalars)
                                 ->with(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_DEFAULT)
                                 ->with(CUBLASLT_MATMUL_DESC_FILL_MODE, CUBLAS_FILL_MODE_FULL));
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t ld) {
  return create(layout, (new Descriptor)
                            ->with(CUBLASLT_MATRIX_LAYOUT_TYPE, type)
                            ->with(CUBLASLT_MATRIX_LAYOUT_ROWS, rows)
                            ->with(CUBLASLT_MATRIX_LAYOUT_COLS, columns)
                            ->with(CUBLASLT_MATRIX_LAYOUT_LD, ld)
                            ->with(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1));
}

#define ACCESSORS(name, Handle, Attribute)                                                                 \
  cublasStatus_t name##Destroy(Handle handle) { return destroy(&Descriptor::of(handle)); }                 \
  cublasStatus_t name##SetAttribute(Handle handle, Attribute attribute, const void* value, size_t bytes) { \
    return Descriptor::of(handle).set(attribute, value, bytes);                                            \
  }                                                                                                        \
  cublasStatus_t name##GetAttribute(Handle handle, Attribute attribute, void* value, size_t bytes,         \
                                    size_t* written) {                                                     \
    return Descriptor::of(handle).get(attribute, value, bytes, written);                                   \
  }

ACCESSORS(cublasLtMatmulDesc, cublasLtMatmulDesc_t, cublasLtMatmulDescAttributes_t)
ACCESSORS(cublasLtMatrixLayout, cublasLtMatrixLayout_t, cublasLtMatrixLayoutAttribute_t)

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t description, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  if (description == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
  print_call("cublasLtMatmul", alpha, a, leading_dimension(a_layout), b, leading_dimension(b_layout), beta, c,
             leading_dimension(c_layout), d, leading_dimension(d_layout), algorithm, workspace != nullptr,
             workspace_bytes, stream != nullptr);
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

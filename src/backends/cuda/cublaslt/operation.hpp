// A Problem in cuBLASLt's column-major terms: it computes the transpose of D, so its first input is our B.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "backends/cuda/cublaslt/library.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith::cublaslt {

/// Why no call of the library means what the problem means, if so. It may still decline the others.
std::optional<std::string_view> obstacle(const Problem& problem);

struct Release {
  void operator()(cublasLtMatmulDesc_t handle) const { library().MatmulDescDestroy(handle); }
  void operator()(cublasLtMatrixLayout_t handle) const { library().MatrixLayoutDestroy(handle); }
  void operator()(cublasLtMatmulPreference_t handle) const { library().MatmulPreferenceDestroy(handle); }
};

using Layout = std::unique_ptr<cublasLtMatrixLayoutOpaque_t, Release>;

struct Operation {
  cublasComputeType_t compute_type;
  cudaDataType scalar_type;
  std::unique_ptr<cublasLtMatmulDescOpaque_t, Release> description;
  Layout weights;
  Layout tokens;
  Layout c;
  Layout d;

  template <typename Value>
  void set(cublasLtMatmulDescAttributes_t attribute, Value value) const {
    check(library().MatmulDescSetAttribute(description.get(), attribute, &value, sizeof(Value)),
          "describing the product");
  }
};

/// Throws Unsupported for a problem with an obstacle. The bias and scale pointers are aligned placeholders.
Operation describe(const Problem& problem);

cudaDataType data_type(DType type);

}  // namespace gemmsmith::cublaslt

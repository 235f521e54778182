// cuBLASLt, opened at run time so that one build starts with or without it.
#pragma once

#include <cublasLt.h>

namespace gemmsmith::cublaslt {

#define GEMMSMITH_CUBLASLT_FUNCTIONS(X) \
  X(Create)                             \
  X(GetStatusString)                    \
  X(Matmul)                             \
  X(MatmulAlgoCapGetAttribute)          \
  X(MatmulAlgoCheck)                    \
  X(MatmulAlgoConfigGetAttribute)       \
  X(MatmulAlgoConfigSetAttribute)       \
  X(MatmulAlgoGetHeuristic)             \
  X(MatmulAlgoInit)                     \
  X(MatmulDescCreate)                   \
  X(MatmulDescDestroy)                  \
  X(MatmulDescSetAttribute)             \
  X(MatmulPreferenceCreate)             \
  X(MatmulPreferenceDestroy)            \
  X(MatmulPreferenceSetAttribute)       \
  X(MatrixLayoutCreate)                 \
  X(MatrixLayoutDestroy)                \
  X(MatrixLayoutSetAttribute)

/// The library's functions, named without their `cublasLt` prefix.
struct Library {
#define GEMMSMITH_DECLARE(name) \
  decltype(&cublasLt##name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  GEMMSMITH_CUBLASLT_FUNCTIONS(GEMMSMITH_DECLARE)
#undef GEMMSMITH_DECLARE
};

/// Opens the copy that the process has already loaded, or else version 13 or 12.
bool library_is_present();

/// Only for use once `library_is_present` has said so.
const Library& library();

/// Throws Unsupported if the library declines the request, and Error for any other failure.
void check(cublasStatus_t status, const char* what);

}  // namespace gemmsmith::cublaslt

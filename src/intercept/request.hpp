// A call of cuBLAS or cuBLASLt in our terms, if we can give it exactly the vendor's meaning.
#pragma once

#include <variant>

#include "gemmsmith/operands.hpp"
#include "intercept/hooks.hpp"
#include "workload/blas_call.hpp"

namespace gemmsmith::intercept {

struct Request {
  Problem problem;  ///< Not validated yet.
  Operands operands;
  Scalars scalars;
  Stream stream = nullptr;
  int multiprocessors = 0;  ///< That the call may use; 0 for all.
};

/// What only the vendor can run, as a plural noun. No exception: a program may make such calls all the time.
struct Obstacle {
  const char* calls;
};

using Translation = std::variant<Request, Obstacle>;

Translation translate(const GemmCall& call);
Translation translate(const MatmulCall& call);

/// What both libraries' calls come down to: cuBLAS's, with cuBLASLt's additions.
struct VendorCall {
  GemmCall gemm;
  VendorMatrix d{};
  Epilogue epilogue{};  ///< Without the bias's type, or whether C is read.
  int bias_type = -1;   ///< Negative: the library's default.
  const void* bias = nullptr;
  Scaling a_scaling = Scaling::none;
  Scaling b_scaling = Scaling::none;
  const void* a_scales = nullptr;
  const void* b_scales = nullptr;
  bool fast_accum = false;
};

Translation translate(const VendorCall& call);

}  // namespace gemmsmith::intercept

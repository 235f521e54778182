// The one conversion from column-major BLAS terms to a Problem.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "gemmsmith/problem.hpp"

namespace gemmsmith::workload {

struct BlasMatrix {
  DType type = DType::f32;
  bool transposed = false;
  std::int64_t ld = 0;  ///< One that is too small is raised to the least, as hipblaslt-bench does.
  std::optional<std::int64_t> batch_stride = std::nullopt;  ///< If it is unset, one matrix follows the other.
  Scaling scaling = Scaling::none;
};

/// D(m x n) = op(A)(m x k) * op(B)(k x n), column-major. A holds the weights and n counts the tokens.
struct BlasCall {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t batch = 1;
  BlasMatrix a{};
  BlasMatrix b{};
  BlasMatrix c{};
  BlasMatrix d{};
  bool swizzled_a = false;
  Epilogue epilogue{};
  Numerics numerics{};
};

/// A call whose D is `transposed`, and so row-major, is the product of the transposes in the other order.
/// Throws Unsupported for what that order cannot express.
BlasCall with_column_major_result(BlasCall call);

/// The same memory seen as the transposed product. What the call does not use, such as batch strides without
/// a batch, is dropped, so that equal work gives equal Problems. The result is not validated.
Problem to_problem(const BlasCall& call);
/// What keeps a problem from being a BLAS call. It is empty if nothing does.
std::string_view why_no_blas_call(const Problem& problem);
/// This is the inverse of `to_problem`. Every leading dimension and batch stride is set, and packed weights
/// count as stored [N,K].
BlasCall to_blas_call(const Problem& problem);

}  // namespace gemmsmith::workload

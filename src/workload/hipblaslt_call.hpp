// A GEMM in hipblaslt-bench's terms: as its flags, and as the columns of its results.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "io/columns.hpp"
#include "workload/blas_call.hpp"

namespace gemmsmith::workload {

/// Beside what a Problem holds, this keeps what only hipBLASLt tells apart.
struct HipblasltCall {
  BlasCall blas;  ///< Every leading dimension is raised to the least, and every batch stride is set.
  double alpha = 1;
  double beta = 0;
  std::string compute_type = "f32_r";  ///< It is spelt as on the command line.
  bool scales_c = false;

  /// Reads the flags of a logged line, the keys of a profile, or the columns of a result.
  static HipblasltCall of(const io::Fields& fields, Precision untyped = Precision::f16);
  /// Takes what a Problem lacks from the line that the problem, or its plain twin, was read from.
  static HipblasltCall of(const Problem& problem, std::string_view bench_line = {});

  [[nodiscard]] Problem problem() const { return to_problem(blas); }
  /// Whether A is transposed and B is not, which a swizzle requires.
  [[nodiscard]] bool is_tn() const { return blas.a.transposed && !blas.b.transposed; }
  /// Lets no two GEMMs of a batch share memory.
  void raise_strides();

  /// Arguments that the bench of ROCm 6.4 and later takes. Throws Unsupported if it has none for this
  /// GEMM.
  [[nodiscard]] std::vector<std::string> flags() const;
  /// Returns the columns from `transA` to `aux_type`.
  [[nodiscard]] io::Columns columns() const;
  /// These two count as the bench does for its rates.
  [[nodiscard]] double flops() const;
  [[nodiscard]] double bytes() const;
};

}  // namespace gemmsmith::workload

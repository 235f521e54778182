// A product in hipblaslt-bench's terms: as its flags, and as the columns of its results.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/blas_call.hpp"
#include "formats/fields.hpp"

namespace gemmsmith::formats::hipblaslt {

/// One row of results or of a tuning file, as names and values.
using Columns = std::vector<std::pair<std::string, std::string>>;

/// Throws InputError unless the two lines have as many columns.
Columns columns_of(std::string_view header, std::string_view values);
/// Empty if there is no such column.
std::string_view value_in(const Columns& columns, std::string_view name);
/// Valid while `columns` is.
Fields fields_of(const Columns& columns);
std::string header_line(const Columns& columns);
std::string value_line(const Columns& columns);

/// Beside what a Problem holds, this keeps what only hipBLASLt tells apart.
struct Call {
  BlasCall blas;  ///< With every leading dimension raised to the least, and every batch stride set.
  double alpha = 1;
  double beta = 0;
  std::string compute_type = "f32_r";  ///< As the command line spells it.
  bool scales_c = false;

  /// From the flags of a logged line, the keys of a profile, or the columns of a result.
  static Call of(const Fields& fields, Precision untyped = Precision::f16);
  /// With the rest from the line that the problem, or its plain twin, was read from.
  static Call of(const Problem& problem, std::string_view bench_line = {});

  [[nodiscard]] Problem problem() const { return to_problem(blas); }
  /// Whether A is transposed and B is not, which a swizzle requires.
  [[nodiscard]] bool is_tn() const { return blas.a.transposed && !blas.b.transposed; }
  /// Lets no two products of a batch share memory.
  void raise_strides();

  /// Arguments that the bench of ROCm 6.4 and later takes. Throws Unsupported if it has none for this
  /// product.
  [[nodiscard]] std::vector<std::string> flags() const;
  /// From `transA` to `aux_type`.
  [[nodiscard]] Columns columns() const;
  /// As the bench counts them for its rates.
  [[nodiscard]] double flops() const;
  [[nodiscard]] double bytes() const;
};

}  // namespace gemmsmith::formats::hipblaslt

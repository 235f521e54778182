// Lists of shapes that people or tuners write: the rows of a CSV, or the entries of a YAML list.
#pragma once

#include <optional>
#include <string_view>

#include "io/fields.hpp"
#include "workload/call.hpp"

namespace gemmsmith::workload {

/// Whether the row speaks of column-major matrices, where n counts the tokens. In all others M does.
bool is_in_blas_terms(const io::Fields& row);
bool names_a_type(const io::Fields& row);

/// `untyped` applies where the row names no type, and gives the scaling where it names only an element type.
Call parse_shape(const io::Fields& row, Precision untyped);

/// aiter tells the type by the file's name, as in a8w8_blockscale_untuned_gemm.csv.
std::optional<Precision> precision_in_file_name(std::string_view path);

}  // namespace gemmsmith::workload

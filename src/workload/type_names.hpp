#pragma once

#include <string_view>

#include "gemmsmith/dtype.hpp"
#include "io/fields.hpp"

namespace gemmsmith::workload {

/// Reads a type as hipBLASLt, rocBLAS, cuBLASLt, PyTorch or gemmsmith spells it. Throws Unsupported for the
/// complex and 6-bit types, and InputError, which names `field`, for an unknown word.
DType parse_type_name(std::string_view field, std::string_view name);

/// Reads the type in the field with one of these names, and throws like `parse_type_name`.
DType type_in(const io::Fields& fields, io::Fields::Names names, DType fallback);

/// Returns the name that hipBLASLt uses, such as "bf16_r".
std::string_view rocm_name_of(DType type);

}  // namespace gemmsmith::workload

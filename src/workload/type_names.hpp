#pragma once

#include <string_view>

#include "gemmsmith/dtype.hpp"

namespace gemmsmith::formats {

/// Reads a type as hipBLASLt, rocBLAS, cuBLASLt, PyTorch or gemmsmith spells it. Throws Unsupported for the
/// complex and 6-bit types, and InputError, which names `field`, for an unknown word.
DType parse_type_name(std::string_view field, std::string_view name);

/// As hipBLASLt spells it, such as "bf16_r".
std::string_view rocm_name_of(DType type);

}  // namespace gemmsmith::formats

// The parts of `validate` that other checks share.
#pragma once

#include <string_view>

#include "core/extent.hpp"

namespace gemmsmith {

inline constexpr std::int64_t kLongestInt8Sum = INT32_MAX / (128 * 128);

/// Whether the kernels apply such scales to codes of this type.
constexpr bool takes_scaling(DType type, Scaling kind) {
  switch (kind) {
    case Scaling::none: return !is_4bit(type);
    case Scaling::tensor: return is_fp8(type) || type == DType::i8;
    case Scaling::rowwise: return is_fp8(type) || type == DType::i8 || type == DType::u4;
    case Scaling::block: return is_fp8(type);
    case Scaling::mx:
    case Scaling::nv: return type == DType::e2m1;
    case Scaling::group32:
    case Scaling::group64:
    case Scaling::group128: return type == DType::u4;
  }
  return false;
}

/// The sizes must have been checked.
void validate_groups(const Problem& problem);

/// For the encoding of tokens.
void validate_encoding(std::string_view name, Encoding encoding);

/// Throws InputError if the strides are too short for the sizes, or the whole is too large. `name` ends in
/// the character that joins it to a field's name, as in "a.".
void validate_strides(std::string_view name, const Extent& extent);

}  // namespace gemmsmith

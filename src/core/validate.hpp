// The parts of `validate` that other checks share.
#pragma once

#include <string_view>

#include "core/extent.hpp"

namespace gemmsmith {

constexpr bool takes_scaling(DType type, Scaling kind) {
  if (type == DType::e2m1) return kind == Scaling::mx || kind == Scaling::nv;
  if (is_fp8(type)) return kind <= Scaling::block;
  return type == DType::i8 ? kind <= Scaling::rowwise : kind == Scaling::none;
}

/// Throws InputError if the strides are too short for the sizes, or the whole is too large. `name` ends in
/// the character that joins it to a field's name, as in "a.".
void validate_strides(std::string_view name, const Extent& extent);

}  // namespace gemmsmith

#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gemmsmith::aiter {

/// What the name of a CK, CK-Tile or assembly kernel says. Other names say nothing.
struct KernelName {
  std::string family;  ///< Such as "a8w8_blockscale_cktile", or "asm".
  std::string tile;    ///< "MxNxK", or "MxN" for assembly.
  /// Such a kernel needs the activations' scales transposed on each call, unless it is `aqrm`.
  bool has_eight_warps = false;
  bool aqrm = false;

  static KernelName parse(std::string_view name);
  /// How many parts K is cut into: `splitK` is an exponent for some kernels and a count for others.
  [[nodiscard]] std::int64_t slices(std::int64_t split_k, bool is_fp4) const;
};

}  // namespace gemmsmith::aiter

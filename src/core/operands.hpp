// The one table of a problem's operands. Validation, dense strides, the checks at a launch, the test data and
// Python all go through it, so a new operand is a new row.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "core/extent.hpp"
#include "gemmsmith/operands.hpp"

namespace gemmsmith {

enum class Operand : std::uint8_t {
  a,
  b,
  c,
  d,
  bias,
  a_scales,
  b_scales,
  a_global_scale,
  b_global_scale,
  d_scale,
  gain,
  static_scale,
  groups,
  router_weights,
  expert_map,
  down,
  down_scales,
  down_bias,
  hidden_scale,
  b_zero_points,
  down_zero_points,
  down_global_scale
};

/// When an operand that the problem uses must have a pointer.
enum class Need : std::uint8_t { always, unless_beta_is_zero, optional };

struct OperandInfo {
  Operand operand;
  const char* name;
  std::size_t offset;  ///< Its pointer lies here in `Operands`.
  bool (*is_used)(const Problem&);
  Extent (*extent)(const Problem&);
  Matrix& (*matrix)(Problem&) = nullptr;  ///< At most one of these two describes its layout.
  Scales& (*scales)(Problem&) = nullptr;
  Need need = Need::always;

  [[nodiscard]] const Matrix& matrix_in(const Problem& problem) const {
    return matrix(const_cast<Problem&>(problem));
  }
  [[nodiscard]] const Scales& scales_in(const Problem& problem) const {
    return scales(const_cast<Problem&>(problem));
  }
  [[nodiscard]] const void* pointer_in(const Operands& operands) const {
    const void* pointer = nullptr;
    std::memcpy(static_cast<void*>(&pointer), reinterpret_cast<const std::byte*>(&operands) + offset,
                sizeof pointer);
    return pointer;
  }
  void set_pointer(Operands& operands, const void* pointer) const {
    std::memcpy(reinterpret_cast<std::byte*>(&operands) + offset, static_cast<const void*>(&pointer),
                sizeof pointer);
  }
};

/// Every pointer of `Operands` has a row, in the order of `Operand`.
inline constexpr std::size_t kOperandCount = sizeof(Operands) / sizeof(void*);
extern const std::array<OperandInfo, kOperandCount> kOperands;

inline const OperandInfo& info_of(Operand operand) { return kOperands[static_cast<std::size_t>(operand)]; }

/// A is [M,K], B [K,N], C [M,N], D and a residual [M, output columns], the bias [1,N] and the gain [1,K].
/// Scales are [blocks of tokens or of output channels, blocks of K]. An id of 64 bits counts as two i32, and
/// a zero point as an i8. An operand that is not in use is [0,0].
Extent extent_of(const Problem& problem, Operand operand);

}  // namespace gemmsmith

#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "core/operands.hpp"
#include "gemmsmith/operands.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith {

/// What a launch's arguments must satisfy, worked out once so that checking them takes nanoseconds.
class OperandCheck {
 public:
  explicit OperandCheck(const Problem& problem);

  /// Throws InputError for a pointer that is null or misaligned, or scalars that do not suit the problem.
  void operator()(const Operands& operands, const Scalars& scalars) const;

 private:
  /// What each pointer must be a multiple of, or 0 if it is not used.
  std::array<std::uint8_t, kOperandCount> alignments_{};
  bool c_fits_d_;
  bool clamps_;
  bool normalizes_;
  std::optional<ExpertActivation> expert_activation_;  ///< Only a layer of experts has one.
};

/// `problem` with its alignments lowered to those of the pointers.
Problem with_alignments_of(Problem problem, const Operands& operands);

/// Throws InputError if the pointer is null or not a multiple of `alignment`, a power of two.
void check_pointer(const char* name, const void* pointer, std::uintptr_t alignment);

void check_norm_eps(const char* name, float eps);

}  // namespace gemmsmith

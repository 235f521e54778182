#pragma once

#include <cstdint>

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
  // For each pointer, what it must be a multiple of; 0 if it is not used.
  std::uintptr_t a_;
  std::uintptr_t b_;
  std::uintptr_t c_;
  std::uintptr_t d_;
  std::uintptr_t bias_;
  std::uintptr_t a_scales_;
  std::uintptr_t b_scales_;
  std::uintptr_t d_scale_;
  bool c_fits_d_;
  bool clamps_;
};

/// `problem` with its alignments lowered to those of the pointers.
Problem with_alignments_of(Problem problem, const Operands& operands);

/// Throws InputError if the pointer is null or not a multiple of `alignment`, a power of two.
void check_pointer(const char* name, const void* pointer, std::uintptr_t alignment);

}  // namespace gemmsmith

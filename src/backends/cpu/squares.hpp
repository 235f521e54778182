// What multiplies panels of squares: AMX, or AVX-512's dot products.
//
// Their words are 32 bits of neighbours along K: two of bf16, or four of INT8. A square is 16 by 16 words.
// They multiply a square [lines, words] by a square [words, lines].
#pragma once

#include "backends/cpu/kernels.hpp"

namespace gemmsmith::cpu::squares {

/// Each row of a panel holds the squares of kGroup lines, one after the other along K.
struct Panels {
  Words tokens;
  Words weights;
  Words sums;  ///< [tokens, lines of weights].
  std::int64_t token_groups = 0;
  std::int64_t weight_groups = 0;
  std::int64_t steps = 0;  ///< Squares along K.
  bool first = false;      ///< The sums start from zero.
  /// The weights are the squares [lines, words], and each square of sums is its own transpose.
  bool turned = false;
  Prefetcher* prefetcher = nullptr;
  std::int64_t prefetches = 0;  ///< Cache lines for each step of a register tile.
};

struct Unit {
  /// A thread multiplies only between these two. Other libraries configure AMX's registers too, and Linux
  /// saves them at each switch of threads until they are released.
  void (*configure)() = [] {};
  void (*release)() = [] {};
  void (*multiply_bf16)(const Panels& panels) = nullptr;
  void (*multiply_int8)(const Panels& panels) = nullptr;
};

/// Each of its products needs the instructions that `InstructionSet` names for the type.
extern const Unit kVnni;

}  // namespace gemmsmith::cpu::squares

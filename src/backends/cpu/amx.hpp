// AMX, the matrix unit of Intel's server processors, as the loops around it see it.
//
// Its words are 32 bits of neighbours along K: two of bf16, or four of INT8. A square of 16 by 16 words fills
// one of its tile registers. It multiplies a square [lines, words] by a square [words, lines].
#pragma once

#include <string>

#include "backends/cpu/kernels.hpp"

namespace gemmsmith::cpu::amx {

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
  /// A thread multiplies only between these two. Other libraries configure the same registers, and Linux
  /// saves them at each switch of threads until they are released.
  void (*configure)() = nullptr;
  void (*release)() = nullptr;
  void (*multiply_bf16)(const Panels& panels) = nullptr;
  void (*multiply_int8)(const Panels& panels) = nullptr;
};

struct Access {
  const Unit* unit = nullptr;
  std::string why_none;
};

/// Whether the processor has the unit, and GEMMSMITH_AMX leaves it on. Asks for no permission.
bool is_present();

/// The first call asks Linux for the tile registers. From then on the process's signal stacks must have room
/// for them, so only problems that can use the unit call it.
const Access& request_access();

}  // namespace gemmsmith::cpu::amx

// AVX-512's dot products: VNNI for INT8, and its counterpart for bf16.
#pragma once

#include "backends/cpu/squares/unit.hpp"

namespace gemmsmith::cpu::vnni {

/// Each of its products needs the instructions that `InstructionSet` names for the type.
extern const squares::Unit kUnit;

}  // namespace gemmsmith::cpu::vnni

// AMX, the matrix unit of Intel's server processors. A square fills one of its tile registers.
#pragma once

#include <string>

#include "backends/cpu/squares.hpp"

namespace gemmsmith::cpu::amx {

using squares::Panels;
using squares::Unit;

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

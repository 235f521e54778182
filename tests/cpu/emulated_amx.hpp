// AMX in software, after Intel's description of each instruction. What would fault there fails the test.
#pragma once

#include "backends/cpu/amx.hpp"

namespace gemmsmith::cpu::amx {

const Access& emulated_access();

/// Threads that have configured their tile registers, and have not released them.
int threads_holding_tiles();

}  // namespace gemmsmith::cpu::amx

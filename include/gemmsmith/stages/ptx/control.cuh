// Dependent launch, and the division of registers and roles among warps. Before sm_90, launches never
// overlap.
#pragma once

#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::stages::ptx {

/// Returns when the stream's previous kernel has finished and its writes are visible.
GEMMSMITH_DEVICE void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// The next kernel may start once every block has said so.
GEMMSMITH_DEVICE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

template <int Registers>
GEMMSMITH_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
GEMMSMITH_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

/// One lane's value, which ptxas must keep. Left to itself, it fetches and derives values anew on a main
/// loop's critical path.
GEMMSMITH_DEVICE unsigned held(unsigned value, unsigned lane = 0) { return __shfl_sync(~0U, value, lane); }

/// True in one lane of the warp. Unlike a test of the lane number, it lets ptxas use uniform registers.
GEMMSMITH_DEVICE bool elect_one() {
#if __CUDA_ARCH__ >= 900
  int elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p;}" : "=r"(elected));
  return elected != 0;
#else
  return threadIdx.x % 32 == 0;
#endif
}

}  // namespace gemmsmith::stages::ptx

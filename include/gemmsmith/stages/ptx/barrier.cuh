// Barriers in shared memory, which count arrivals and bytes. Addresses are in the shared window.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::stages::ptx {

GEMMSMITH_DEVICE void barrier_init(std::uint32_t barrier, std::uint32_t arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

GEMMSMITH_DEVICE void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

GEMMSMITH_DEVICE void arrive(std::uint32_t barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/// `barrier` comes from `address_in_block`.
GEMMSMITH_DEVICE void arrive_remote(std::uint32_t barrier) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}

GEMMSMITH_DEVICE void arrive_expecting(std::uint32_t barrier, std::uint32_t bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

/// Arrives once this thread's `copy_word_async` calls have landed.
GEMMSMITH_DEVICE void arrive_after_copies(std::uint32_t barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

/// Returns when the phase of this parity is over. A new barrier counts as having finished parity 1.
GEMMSMITH_DEVICE void wait(std::uint32_t barrier, std::uint32_t parity) {
  asm volatile(
      "{.reg .pred done;\n"
      "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@!done bra again;}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

// These two take the last of a block's named barriers, and leave the first to others.

/// Unlike `__syncthreads`, warps may call it from different places.
template <int Threads>
GEMMSMITH_DEVICE void sync_block() {
  asm volatile("barrier.sync 12, %0;" ::"n"(Threads) : "memory");
}

GEMMSMITH_DEVICE void sync_warpgroup(std::uint32_t warpgroup) {
  asm volatile("bar.sync %0, 128;" ::"r"(15 - warpgroup) : "memory");
}

/// Whether `wait` would return at once.
GEMMSMITH_DEVICE bool has_passed(std::uint32_t barrier, std::uint32_t parity) {
  int passed;
  asm volatile("{.reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p;}"
               : "=r"(passed)
               : "r"(barrier), "r"(parity)
               : "memory");
  return passed != 0;
}

}  // namespace gemmsmith::stages::ptx

// Blocks of one cluster, which reach each other's shared memory.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::stages::ptx {

GEMMSMITH_DEVICE std::uint32_t address_in_block(std::uint32_t address, std::uint32_t rank) {
  std::uint32_t mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

/// A barrier for every thread of the cluster that has not exited. It orders no ordinary writes.
GEMMSMITH_DEVICE void cluster_arrive() {
  asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory");
}
GEMMSMITH_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

/// Writes 16 bytes to another block, and counts them on a barrier there.
GEMMSMITH_DEVICE void store_remote(std::uint32_t address, uint4 words, std::uint32_t barrier) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1,%2,%3,%4}, [%5];" ::"r"(
          address),
      "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w), "r"(barrier)
      : "memory");
}

}  // namespace gemmsmith::stages::ptx

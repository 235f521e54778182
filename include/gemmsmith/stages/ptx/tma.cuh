// The tensor memory accelerator, which copies boxes of four-dimensional arrays to and from shared memory.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/portable.hpp"

namespace gemmsmith::stages::ptx {

GEMMSMITH_DEVICE std::uint64_t cache_policy(bool evict_first) {
  std::uint64_t first;
  std::uint64_t normal;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
  asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(normal));
  return evict_first ? first : normal;
}

GEMMSMITH_DEVICE void prefetch_map(const void* map) { asm volatile("prefetch.tensormap [%0];" ::"l"(map)); }

GEMMSMITH_DEVICE void prefetch_box(const void* map, uint4 at) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1,%2,%3,%4}];" ::"l"(map), "r"(at.x),
               "r"(at.y), "r"(at.z), "r"(at.w));
}

GEMMSMITH_DEVICE void load_box(std::uint32_t to, const void* map, uint4 at, std::uint32_t barrier,
                               std::uint64_t policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
      " [%0], [%1, {%2,%3,%4,%5}], [%6], %7;" ::"r"(to),
      "l"(map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(barrier), "l"(policy)
      : "memory");
}

/// The box lands, and is counted, at the same addresses in each block of the mask.
GEMMSMITH_DEVICE void multicast_box(std::uint32_t to, const void* map, uint4 at, std::uint32_t barrier,
                                    std::uint64_t policy, std::uint16_t blocks) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      ".L2::cache_hint [%0], [%1, {%2,%3,%4,%5}], [%6], %7, %8;" ::"r"(to),
      "l"(map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(barrier), "h"(blocks), "l"(policy)
      : "memory");
}

/// Ordinary writes to shared memory reach the accelerator only through this fence.
GEMMSMITH_DEVICE void publish_to_tma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

GEMMSMITH_DEVICE void store_box(const void* map, uint4 at, std::uint32_t from) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group [%0, {%1,%2,%3,%4}], [%5];\n"
      "cp.async.bulk.commit_group;" ::"l"(map),
      "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(from)
      : "memory");
}

/// Returns when this thread's stores have read their shared memory.
GEMMSMITH_DEVICE void wait_for_stores() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

}  // namespace gemmsmith::stages::ptx

// The tensor memory accelerator, which copies boxes of four-dimensional arrays to and from shared memory.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::stages::ptx {

GEMMSMITH_DEVICE void prefetch_map(const void* map) { asm volatile("prefetch.tensormap [%0];" ::"l"(map)); }

GEMMSMITH_DEVICE void prefetch_box(const void* map, uint4 at) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1,%2,%3,%4}];" ::"l"(map), "r"(at.x),
               "r"(at.y), "r"(at.z), "r"(at.w));
}

/// Unless the mask `blocks` is 0, the box lands, and is counted, at the same addresses in each of them.
GEMMSMITH_DEVICE void load_box(std::uint32_t to, const void* map, uint4 at, std::uint32_t barrier,
                               std::uint64_t policy, std::uint16_t blocks) {
  asm volatile(
      "{.reg .pred alone; setp.eq.u16 alone, %7, 0;\n"
      "@alone cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".L2::cache_hint [%0], [%1, {%2,%3,%4,%5}], [%6], %8;\n"
      "@!alone cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
      ".L2::cache_hint [%0], [%1, {%2,%3,%4,%5}], [%6], %7, %8;}" ::"r"(to),
      "l"(map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(barrier), "h"(blocks), "l"(policy)
      : "memory");
}

/// Ordinary writes to shared memory reach the accelerator only through this fence.
GEMMSMITH_DEVICE void publish_to_tma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

GEMMSMITH_DEVICE void store_box(const void* map, uint4 at, std::uint32_t from, std::uint64_t policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.global.shared::cta.bulk_group.L2::cache_hint [%0, {%1,%2,%3,%4}], [%5], %6;\n"
      "cp.async.bulk.commit_group;" ::"l"(map),
      "r"(at.x), "r"(at.y), "r"(at.z), "r"(at.w), "r"(from), "l"(policy)
      : "memory");
}

/// Returns when this thread's stores, but for the last `Pending`, have read their shared memory.
template <int Pending = 0>
GEMMSMITH_DEVICE void wait_for_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

}  // namespace gemmsmith::stages::ptx

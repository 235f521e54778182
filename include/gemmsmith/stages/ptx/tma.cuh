// The tensor memory accelerator, which copies boxes of four-dimensional arrays into shared memory.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::stages::ptx {

GEMMSMITH_DEVICE void prefetch_map(const void* map) { asm volatile("prefetch.tensormap [%0];" ::"l"(map)); }

GEMMSMITH_DEVICE void prefetch_box(const void* map, uint4 at) {
  asm volatile("cp.async.bulk.prefetch.tensor.4d.L2.global [%0, {%1,%2,%3,%4}];" ::"l"(map), "r"(at.x),
               "r"(at.y), "r"(at.z), "r"(at.w));
}

GEMMSMITH_DEVICE void load_box(std::uint32_t to, const void* map, uint4 at, std::uint32_t barrier,
                               std::uint64_t policy) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
      ".L2::cache_hint [%0], [%1, {%2,%3,%4,%5}], [%6], %7;" ::"r"(to),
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

}  // namespace gemmsmith::stages::ptx

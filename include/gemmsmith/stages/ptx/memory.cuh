// Loads, stores and atomics that C++ cannot spell.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::stages::ptx {

GEMMSMITH_DEVICE void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

/// Both are multiples of 16. Before sm_90 it does nothing.
GEMMSMITH_DEVICE void prefetch_bytes(const void* address, std::uint32_t bytes, std::uint64_t policy) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global.L2::cache_hint [%0], %1, %2;" ::"l"(address), "r"(bytes),
               "l"(policy));
#endif
}

// These loads stay where they are written, and so on their side of a wait for the previous kernel.

/// For what is read once: it passes L1 by. `to` keeps its value unless `wanted`.
GEMMSMITH_DEVICE void stream(uint4& to, const void* from, std::uint64_t policy, bool wanted) {
#if __CUDA_ARCH__ < 900
  // The policies' constants are Hopper's.
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
#endif
  asm volatile(
      "{.reg .pred p; setp.ne.b32 p, %5, 0;\n"
      "@p ld.global.L1::no_allocate.L2::cache_hint.L2::128B.v4.u32 {%0,%1,%2,%3}, [%4], %6;}"
      : "+r"(to.x), "+r"(to.y), "+r"(to.z), "+r"(to.w)
      : "l"(from), "r"(int{wanted}), "l"(policy));
}

GEMMSMITH_DEVICE void load(uint4& to, const void* from) {
  asm volatile("ld.global.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(to.x), "=r"(to.y), "=r"(to.z), "=r"(to.w)
               : "l"(from));
}

GEMMSMITH_DEVICE void load(std::uint32_t& to, const void* from, bool wanted = true) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.u32 %0, [%1];}"
               : "+r"(to)
               : "l"(from), "r"(int{wanted}));
}

template <int Bytes>
GEMMSMITH_DEVICE void load_narrow(std::uint32_t& to, const void* from, bool wanted) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.u%3 %0, [%1];}"
               : "+r"(to)
               : "l"(from), "r"(int{wanted}), "n"(8 * Bytes));
}

/// These also draw the rest of their 128 bytes into L2.
GEMMSMITH_DEVICE void load_ahead(std::uint32_t& to, const void* from, bool wanted) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.L2::128B.u32 %0, [%1];}"
               : "+r"(to)
               : "l"(from), "r"(int{wanted}));
}

GEMMSMITH_DEVICE void load_ahead(std::uint64_t& to, const void* from, bool wanted) {
  asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; @p ld.global.L2::128B.u64 %0, [%1];}"
               : "+l"(to)
               : "l"(from), "r"(int{wanted}));
}

GEMMSMITH_DEVICE void store(void* to, uint4 words, std::uint64_t policy, bool wanted) {
  asm volatile(
      "{.reg .pred p; setp.ne.b32 p, %5, 0;\n"
      "@p st.global.L1::no_allocate.L2::cache_hint.v4.u32 [%0], {%1,%2,%3,%4}, %6;}" ::"l"(to),
      "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w), "r"(int{wanted}), "l"(policy));
}

/// One instruction, where the compiler would derive the address afresh in six.
template <typename Type>
GEMMSMITH_DEVICE Type* skip_bytes(Type* from, std::uint32_t count, std::uint32_t bytes) {
  asm("mad.wide.u32 %0, %1, %2, %0;" : "+l"(from) : "r"(count), "r"(bytes));
  return from;
}

/// From global to shared memory.
GEMMSMITH_DEVICE void copy_word_async(std::uint32_t to, const void* from, bool wanted = true) {
  asm volatile(
      "{.reg .pred p; setp.ne.b32 p, %2, 0; @p cp.async.ca.shared.global.L2::128B [%0], [%1], 4;}" ::"r"(to),
      "l"(from), "r"(int{wanted})
      : "memory");
}

/// It writes zeros without reading if `zeros` is set.
GEMMSMITH_DEVICE void copy_16_bytes_async(std::uint32_t to, const void* from, bool wanted,
                                          bool zeros = false) {
  asm volatile(
      "{.reg .pred p, z; setp.ne.b32 p, %2, 0; setp.ne.b32 z, %3, 0;\n"
      "@p cp.async.ca.shared.global [%0], [%1], 16, z;}" ::"r"(to),
      "l"(from), "r"(int{wanted}), "r"(int{zeros})
      : "memory");
}

/// The same, but it passes L1 by.
GEMMSMITH_DEVICE void stream_16_bytes_async(std::uint32_t to, const void* from, bool wanted, bool zeros) {
  asm volatile(
      "{.reg .pred p, z; setp.ne.b32 p, %2, 0; setp.ne.b32 z, %3, 0;\n"
      "@p cp.async.cg.shared.global.L2::128B [%0], [%1], 16, z;}" ::"r"(to),
      "l"(from), "r"(int{wanted}), "r"(int{zeros})
      : "memory");
}

GEMMSMITH_DEVICE void wait_for_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

template <int Count>
GEMMSMITH_DEVICE void load_shared(std::uint32_t address, float* to) {
  if constexpr (Count == 1) {
    asm volatile("ld.shared.f32 %0, [%1];" : "=f"(to[0]) : "r"(address) : "memory");
  } else if constexpr (Count == 2) {
    asm volatile("ld.shared.v2.f32 {%0,%1}, [%2];" : "=f"(to[0]), "=f"(to[1]) : "r"(address) : "memory");
  } else {
    asm volatile("ld.shared.v4.f32 {%0,%1,%2,%3}, [%4];"
                 : "=f"(to[0]), "=f"(to[1]), "=f"(to[2]), "=f"(to[3])
                 : "r"(address)
                 : "memory");
  }
}

/// Writes four 8x8 matrices of 16-bit fragments. Lane i gives the address of row i % 8 of matrix i / 8.
template <bool Transposed>
GEMMSMITH_DEVICE void store_matrices(std::uint32_t row, const std::uint32_t* words) {
  if constexpr (Transposed) {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(row),
                 "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
                 : "memory");
  } else {
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(row), "r"(words[0]),
                 "r"(words[1]), "r"(words[2]), "r"(words[3])
                 : "memory");
  }
}

GEMMSMITH_DEVICE std::uint32_t load_acquire(const std::uint32_t* address) {
  std::uint32_t value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

/// Publishes earlier writes, adds one, and sees the writes of those who came before.
GEMMSMITH_DEVICE std::uint32_t count_arrival(std::uint32_t* counter) {
  std::uint32_t before;
  asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;" : "=r"(before) : "l"(counter) : "memory");
  return before;
}

}  // namespace gemmsmith::stages::ptx

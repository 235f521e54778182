// The sm_80 instructions of the generic kernels. The tests bring their own, to run the kernels on the host.
#pragma once

#include <cstdint>

#include "backends/cuda/generic/kernels.hpp"

#ifdef __CUDACC__
namespace gemmsmith::cuda::generic {

GEMMSMITH_DEVICE std::uint32_t shared_address(const Chunk* chunk) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(chunk));
}

/// Reads `bytes` (0 to 16) and fills the rest of the chunk with zeros.
GEMMSMITH_DEVICE void copy_async(Chunk* to, const void* from, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
               "l"(__cvta_generic_to_global(from)), "r"(bytes)
               : "memory");
}

GEMMSMITH_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kStillPending>
GEMMSMITH_DEVICE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kStillPending) : "memory");
}

/// Four matrices of 8 x 16 bytes.
/// Lane l names row l % 8 of matrix l / 8, and gets word l % 4 of row l / 4 of each.
GEMMSMITH_DEVICE void load_matrices(std::uint32_t (&words)[4], const Chunk* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

/// The same, with each matrix transposed as 8 x 8 elements of 16 bits.
GEMMSMITH_DEVICE void load_matrices_transposed(std::uint32_t (&words)[4], const Chunk* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

#define GEMMSMITH_MMA(shape_and_types, sum_constraint)                                                       \
  asm("mma.sync.aligned." shape_and_types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : sum_constraint(sums[0]), sum_constraint(sums[1]), sum_constraint(sums[2]), sum_constraint(sums[3])   \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high))

/// 16 x 8 sums over 32 bytes of K. Counted in bytes, the fragments of all these types lie alike.
template <Arithmetic kArithmetic, typename Sum>
GEMMSMITH_DEVICE void mma(Sum (&sums)[4], const std::uint32_t (&a)[4], std::uint32_t b_low,
                          std::uint32_t b_high) {
  if constexpr (kArithmetic == Arithmetic::i8) {
    GEMMSMITH_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
  } else if constexpr (kArithmetic == Arithmetic::tf32) {
    GEMMSMITH_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
  } else if constexpr (kArithmetic == Arithmetic::bf16) {
    GEMMSMITH_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  } else {
    GEMMSMITH_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  }
}

#undef GEMMSMITH_MMA

}  // namespace gemmsmith::cuda::generic
#endif

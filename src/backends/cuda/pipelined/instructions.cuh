// The instructions of the pipelined kernels. The tests bring their own, to run the kernels on the host.
#pragma once

#ifdef __CUDACC__
#include "gemmsmith/stages/ptx/control.cuh"
#include "gemmsmith/stages/ptx/convert.cuh"
#include "gemmsmith/stages/ptx/memory.cuh"
#include "gemmsmith/stages/ptx/mma.cuh"

namespace gemmsmith::stages::ptx {

struct MmaE4m3 {
  static constexpr char kShape[] = "m16n8k32.row.col.f32.e4m3.e4m3.f32";
};

/// Before sm_89 the codes are multiplied as f16.
GEMMSMITH_DEVICE void mma_e4m3(float (&sums)[4], const std::uint32_t (&rows)[4],
                               const std::uint32_t* columns) {
#if __CUDA_ARCH__ >= 890
  mma<MmaE4m3>(sums, rows, columns);
#else
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    std::uint32_t wide_rows[4];
    std::uint32_t wide_columns[2];
    widen_e4m3(rows[2 * i], wide_rows[0], wide_rows[2]);
    widen_e4m3(rows[2 * i + 1], wide_rows[1], wide_rows[3]);
    widen_e4m3(columns[i], wide_columns[0], wide_columns[1]);
    mma<MmaF16>(sums, wide_rows, wide_columns);
  }
#endif
}

/// The thread's index, read afresh. What derives from it cannot be computed ahead of the main loop, and so
/// takes none of its registers.
GEMMSMITH_DEVICE int late_thread() {
  int index;
  asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
  return index;
}

GEMMSMITH_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int StillPending>
GEMMSMITH_DEVICE void wait_for_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(StillPending) : "memory");
}

GEMMSMITH_DEVICE void load_chunk(std::uint32_t address, std::uint32_t* words) {
  asm volatile("ld.shared.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(address)
               : "memory");
}

}  // namespace gemmsmith::stages::ptx
#endif

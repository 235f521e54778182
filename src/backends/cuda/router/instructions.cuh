// The instructions of the router kernels. The tests bring their own, to run the kernels on the host.
#pragma once

#ifdef __CUDACC__
#include <cstdint>

#include "gemmsmith/stages/ptx/barrier.cuh"
#include "gemmsmith/stages/ptx/cluster.cuh"
#include "gemmsmith/stages/ptx/control.cuh"
#include "gemmsmith/stages/ptx/memory.cuh"

namespace gemmsmith::cuda::router {

namespace ptx = stages::ptx;
using ptx::prefetch_line;
using ptx::skip_bytes;

// Earlier cards have neither dependent launch nor clusters.
#if __CUDA_ARCH__ >= 900
#define GEMMSMITH_FROM_SM90(statement) statement
#else
#define GEMMSMITH_FROM_SM90(statement)
#endif

GEMMSMITH_DEVICE void wait_for_previous_kernel() { GEMMSMITH_FROM_SM90(ptx::wait_for_previous_kernel()); }
GEMMSMITH_DEVICE void let_next_kernel_start() { GEMMSMITH_FROM_SM90(ptx::let_next_kernel_start()); }

GEMMSMITH_DEVICE std::uint32_t clocks() { return static_cast<std::uint32_t>(clock()); }

/// It stays where it is written, and so on its side of the wait for the previous kernel.
template <int kBytes>
GEMMSMITH_DEVICE void load(std::uint32_t* to, const std::uint8_t* from) {
  if constexpr (kBytes == 16) {
    asm volatile("ld.global.v4.u32 {%0,%1,%2,%3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "l"(from));
  } else if constexpr (kBytes == 8) {
    asm volatile("ld.global.v2.u32 {%0,%1}, [%2];" : "=r"(to[0]), "=r"(to[1]) : "l"(from));
  } else {
    asm volatile("ld.global.u%2 %0, [%1];" : "=r"(to[0]) : "l"(from), "n"(8 * kBytes));
  }
}

/// Counts the bytes that a cluster's blocks send to one warp. It is used once.
class Mailbox {
 public:
  /// One thread calls it, before `open_all`.
  GEMMSMITH_DEVICE void expect(std::uint32_t bytes) {
    GEMMSMITH_FROM_SM90(ptx::barrier_init(address_of(this), 1));
    GEMMSMITH_FROM_SM90(ptx::arrive_expecting(address_of(this), bytes));
    GEMMSMITH_FROM_SM90(ptx::publish_barriers());
  }

  /// Every thread of the cluster calls it before any of them sends.
  GEMMSMITH_DEVICE static void open_all() {
    GEMMSMITH_FROM_SM90(ptx::cluster_arrive());
    GEMMSMITH_FROM_SM90(ptx::cluster_wait());
  }

  /// `to` and this mailbox stand for the ones at the same places in block `rank`.
  GEMMSMITH_DEVICE void send(std::uint32_t rank, float* to, float value) const {
    GEMMSMITH_FROM_SM90(
        asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" ::"r"(
                         ptx::address_in_block(address_of(to), rank)),
                     "f"(value), "r"(ptx::address_in_block(address_of(this), rank)) : "memory"));
  }

  GEMMSMITH_DEVICE void wait() const { GEMMSMITH_FROM_SM90(ptx::wait(address_of(this), 0)); }

 private:
  GEMMSMITH_DEVICE static std::uint32_t address_of(const void* shared) {
    return static_cast<std::uint32_t>(__cvta_generic_to_shared(shared));
  }

  std::uint64_t barrier_;
};

#undef GEMMSMITH_FROM_SM90

}  // namespace gemmsmith::cuda::router
#endif

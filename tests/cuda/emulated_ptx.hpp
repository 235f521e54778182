// The instructions of the pipelined kernels, on top of the generic kernels'.
#pragma once

#include <algorithm>

#include "cuda/emulated_instructions.hpp"
#include "gemmsmith/stages/ptx/convert.cuh"

struct alignas(8) uint2 {
  std::uint32_t x;
  std::uint32_t y;
};

using std::min;

namespace gemmsmith::stages::ptx {

/// Addresses in shared memory count from here.
inline std::byte* shared_memory = nullptr;

inline cuda::Chunk* chunk_at(std::uint32_t address) {
  return reinterpret_cast<cuda::Chunk*>(shared_memory + address);
}

inline int late_thread() { return static_cast<int>(threadIdx.x); }
inline void wait_for_previous_kernel() {}
inline void let_next_kernel_start() {}
inline void prefetch_line(const void* /*address*/) {}
inline std::uint32_t held(std::uint32_t value, std::uint32_t /*lane*/ = 0) { return value; }
inline std::uint32_t count_arrival(std::uint32_t* counter) { return (*counter)++; }

inline const std::uint8_t* skip_bytes(const std::uint8_t* from, std::uint32_t count, std::uint32_t bytes) {
  return reinterpret_cast<const std::uint8_t*>(reinterpret_cast<std::uintptr_t>(from) +
                                               std::uint64_t{count} * bytes);
}

template <int Bytes>
void load_narrow(std::uint32_t& to, const void* from, bool wanted) {
  if (!wanted) return;
  ASSERT_EQ(reinterpret_cast<std::uintptr_t>(from) % Bytes, 0U);
  to = 0;
  std::memcpy(&to, from, Bytes);
}
inline void load(std::uint32_t& to, const void* from, bool wanted = true) {
  load_narrow<4>(to, from, wanted);
}

inline void stream_16_bytes_async(std::uint32_t to, const void* from, bool wanted, bool zeros) {
  if (wanted) cuda::generic::copy_async(chunk_at(to), from, zeros ? 0 : cuda::kChunkBytes);
}
using cuda::generic::commit_copies;
template <int StillPending>
void wait_for_groups() {
  cuda::generic::await_copies<StillPending>();
}

inline void load_chunk(std::uint32_t address, std::uint32_t* words) {
  std::memcpy(words, chunk_at(address), cuda::kChunkBytes);
}

/// Fails the test unless the rows of each matrix lie in different banks.
inline void load_matrices(std::uint32_t row, std::uint32_t* words) {
  const std::uint32_t* const rows = simt::share_with_warp(row);
  const unsigned lane = threadIdx.x % simt::kWarpSize;
  for (int matrix = 0; matrix < 4; ++matrix)
    std::memcpy(words + matrix, shared_memory + rows[8 * matrix + lane / 4] + lane % 4 * 4, 4);
  if (lane % 8 != 0) return;
  unsigned banks = 0;
  for (int i = 0; i < 8; ++i) banks |= 1U << rows[lane + i] / 16 % 8;
  if (banks != 0xFF) FAIL() << "a bank conflict";
}

struct MmaBf16 {
  static constexpr auto kArithmetic = cuda::generic::Arithmetic::bf16;
};
struct MmaF16 {
  static constexpr auto kArithmetic = cuda::generic::Arithmetic::f16;
};

template <class Type>
void mma(float (&sums)[4], const std::uint32_t (&rows)[4], const std::uint32_t* columns) {
  cuda::generic::mma<Type::kArithmetic>(sums, rows, columns[0], columns[1]);
}

inline void mma(int (&sums)[4], const std::uint32_t (&rows)[4], const std::uint32_t* columns) {
  cuda::generic::mma<cuda::generic::Arithmetic::i8>(sums, rows, columns[0], columns[1]);
}

inline void mma_e4m3(float (&sums)[4], const std::uint32_t (&rows)[4], const std::uint32_t* columns) {
  for (const int shift : {0, 16}) {
    const auto wide = [shift](std::uint32_t codes) { return e4m3_as_f16(codes >> shift); };
    const std::uint32_t wide_columns[] = {wide(columns[0]), wide(columns[1])};
    mma<MmaF16>(sums, {wide(rows[0]), wide(rows[1]), wide(rows[2]), wide(rows[3])}, wide_columns);
  }
}

}  // namespace gemmsmith::stages::ptx

inline std::size_t __cvta_generic_to_shared(const void* pointer) {
  return static_cast<const std::byte*>(pointer) - gemmsmith::stages::ptx::shared_memory;
}

inline std::uint32_t __shfl_sync(unsigned /*mask*/, std::uint32_t value, int lane) {
  return gemmsmith::simt::share_with_warp(value)[lane];
}

// The warpgroup matrix instruction: sums[64, width] += rows[64, 32 bytes] * columns[width, 32 bytes].
#pragma once

#include <cstdint>
#include <type_traits>

#include "gemmsmith/stages/common/portable.hpp"

namespace gemmsmith::stages::ptx {

struct Bf16 {
  static constexpr char kTypes[] = "k16.f32.bf16.bf16";
};
struct F16 {
  static constexpr char kTypes[] = "k16.f32.f16.f16";
};

/// Only 16-bit inputs may lie transposed in shared memory, with their lines contiguous instead of K.
template <class Type, bool RowsTransposed, bool ColumnsTransposed>
struct HalfOp : Type {
  static constexpr bool kRowsTransposed = RowsTransposed;
  static constexpr bool kColumnsTransposed = ColumnsTransposed;
  static constexpr char kTail[] = {
      ',', '1', ',', '1', ',', '0' + RowsTransposed, ',', '0' + ColumnsTransposed, 0};
};

/// 16-bit inputs whose rows come from registers.
template <class Type>
struct RegisterOp : Type {
  static constexpr char kTail[] = ",1,1,0";
};

struct ByteOp {
  static constexpr bool kRowsTransposed = false;
  static constexpr bool kColumnsTransposed = false;
};

/// Each input is E4M3 or E5M2, told apart by its exponent bits.
template <int RowExponent, int ColumnExponent>
struct Fp8Op : ByteOp {
  static constexpr char kTypes[] = {'k',
                                    '3',
                                    '2',
                                    '.',
                                    'f',
                                    '3',
                                    '2',
                                    '.',
                                    'e',
                                    '0' + RowExponent,
                                    'm',
                                    '7' - RowExponent,
                                    '.',
                                    'e',
                                    '0' + ColumnExponent,
                                    'm',
                                    '7' - ColumnExponent,
                                    0};
  static constexpr char kTail[] = ",1,1";
};

struct Int8Op : ByteOp {
  static constexpr char kTypes[] = "k32.s32.s8.s8";
  static constexpr char kTail[] = " ";
};

/// `run<Op>(sums, rows, columns, keep)` overwrites the sums unless `keep` is set.
template <int Width>
struct Wgmma;
#include "gemmsmith/stages/ptx/wgmma_widths.inc"

/// Describes 128-byte-swizzled data: groups of 8 lines lie 1024 bytes apart, and transposed data continues
/// after 64 lines at 8192 bytes. Only the low word varies, which keeps the main loop's arithmetic short.
struct Descriptor {
  std::uint32_t low;

  GEMMSMITH_DEVICE static Descriptor at(std::uint32_t address) {
    return {((address & 0x3FFFF) / 16) | ((8192 / 16) << 16)};
  }
  GEMMSMITH_DEVICE Descriptor operator+(std::uint32_t bytes) const { return {low + bytes / 16}; }
  GEMMSMITH_DEVICE operator std::uint64_t() const {
    std::uint64_t both;
    asm("mov.b64 %0, {%1, %2};" : "=l"(both) : "r"(low), "n"((1U << 30) | (1024 / 16)));
    return both;
  }
};

GEMMSMITH_DEVICE void wgmma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
GEMMSMITH_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
GEMMSMITH_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// Keeps the compiler from moving uses of registers across this point, since wgmma writes them late.
template <typename T, int Count>
GEMMSMITH_DEVICE void pin(T (&registers)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    if constexpr (std::is_array_v<T>) {
      pin(registers[i]);
    } else if constexpr (std::is_same_v<T, float>) {
      asm volatile("" : "+f"(registers[i])::"memory");
    } else {
      asm volatile("" : "+r"(registers[i])::"memory");
    }
  }
}

}  // namespace gemmsmith::stages::ptx

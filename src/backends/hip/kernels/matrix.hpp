// The matrix instructions, all with a result of 16 x 16.
//
// Lane l gives each operand's line l % 16, and gets back for the second operand's line l % 16 a run of the
// first operand's lines, from (l / 16) * run on. Which depths a lane holds does not matter here, since both
// operands are loaded alike and a sum has no order.
#pragma once

#include <bit>
#include <type_traits>

#include "backends/hip/kernels/block.hpp"

namespace gemmsmith::hip {

template <Target kTarget, Arithmetic kArithmetic>
struct MatrixUnit {
  static constexpr int kWave = wave_size(kTarget);
  static constexpr int kLanesPerLine = kWave / kSide;
  static constexpr int kRun = kSide / kLanesPerLine;
  using Sum = std::conditional_t<kArithmetic == Arithmetic::i8, std::int32_t, float>;
  using Run = Vector<Sum, kRun>;

  /// A lane's share of one line of a K step.
  struct Fragment {
    Chunk chunks[kStepChunks / kLanesPerLine];
  };

  /// Adds the products of a whole step.
  static Run multiply(const Fragment& x, const Fragment& y, Run sums) {
    struct Operands {
      Operand each[sizeof(Fragment) / sizeof(Operand)];
    };
    const auto xs = std::bit_cast<Operands>(x);
    const auto ys = std::bit_cast<Operands>(y);
#pragma unroll
    for (std::size_t i = 0; i < std::size(xs.each); ++i) sums = issue(xs.each[i], ys.each[i], sums);
    return sums;
  }

 private:
  static constexpr int operand_words() {
    if (kTarget == Target::gfx942) return 2;
    if (kTarget == Target::gfx950) return kArithmetic == Arithmetic::fp8 ? 8 : 4;
    return kArithmetic == Arithmetic::fp8 || kArithmetic == Arithmetic::i8 ? 2 : 4;
  }
  using Operand = Vector<std::int32_t, operand_words()>;

  static Run issue(Operand x, Operand y, Run sums)
    requires(kTarget == Target::gfx942)
  {
    const auto whole = [](Operand words) { return std::bit_cast<std::int64_t>(words); };
    if constexpr (kArithmetic == Arithmetic::f16) {
      return __builtin_amdgcn_mfma_f32_16x16x16f16(x, y, sums, 0, 0, 0);
    } else if constexpr (kArithmetic == Arithmetic::i8) {
      return __builtin_amdgcn_mfma_i32_16x16x32_i8(whole(x), whole(y), sums, 0, 0, 0);
    } else if constexpr (kArithmetic == Arithmetic::fp8) {
      return __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(whole(x), whole(y), sums, 0, 0, 0);
    } else {
      return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(x, y, sums, 0, 0, 0);
    }
  }

  static Run issue(Operand x, Operand y, Run sums)
    requires(kTarget == Target::gfx950)
  {
    if constexpr (kArithmetic == Arithmetic::f16) {
      return __builtin_amdgcn_mfma_f32_16x16x32_f16(x, y, sums, 0, 0, 0);
    } else if constexpr (kArithmetic == Arithmetic::i8) {
      return __builtin_amdgcn_mfma_i32_16x16x64_i8(x, y, sums, 0, 0, 0);
    } else if constexpr (kArithmetic == Arithmetic::fp8) {
      // Format 0 is e4m3. With constant zeros for the scales, the compiler takes the unscaled instruction.
      return __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(x, y, sums, 0, 0, 0, 0, 0, 0);
    } else {
      return __builtin_amdgcn_mfma_f32_16x16x32_bf16(x, y, sums, 0, 0, 0);
    }
  }

  static Run issue(Operand x, Operand y, Run sums)
    requires(kTarget == Target::gfx1201)
  {
    if constexpr (kArithmetic == Arithmetic::f16) {
      return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(x, y, sums);
    } else if constexpr (kArithmetic == Arithmetic::i8) {
      constexpr bool kSigned = true;
      constexpr bool kSaturates = false;
      return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(kSigned, x, kSigned, y, sums, kSaturates);
    } else if constexpr (kArithmetic == Arithmetic::fp8) {
      return __builtin_amdgcn_wmma_f32_16x16x16_fp8_fp8_w32_gfx12(x, y, sums);
    } else {
      return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(x, y, sums);
    }
  }
};

}  // namespace gemmsmith::hip

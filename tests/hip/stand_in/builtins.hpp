// The compiler's AMD built-ins as ordinary functions, with which the kernels' source compiles for the host.
#pragma once

#include <cstdlib>

#include "fibers.hpp"
#include "hip/stand_in/matrix_unit.hpp"

inline unsigned __builtin_amdgcn_workitem_id_x() { return gemmsmith::fibers::thread.x; }
inline unsigned __builtin_amdgcn_workgroup_id_x() { return gemmsmith::fibers::block.x; }
inline void __builtin_amdgcn_s_barrier() { gemmsmith::fibers::block_barrier(); }
inline void __builtin_amdgcn_fence(int /*order*/, const char* /*scope*/) {}
/// The kernels use it only on values that all lanes share.
inline unsigned __builtin_amdgcn_readfirstlane(unsigned value) { return value; }

namespace gemmsmith::hip::stand_in {

/// No modifier is emulated, so each must be 0.
template <Instruction kInstruction, typename Operand, typename Sums, typename... Modifiers>
Sums issue(Operand a, Operand b, Sums sums, Modifiers... modifiers) {
  static_assert(sizeof(Operand) * 8 * kInstruction.wave == 16 * kInstruction.k * bits_of(kInstruction.type));
  static_assert(sizeof(Sums) * kInstruction.wave == 16 * 16 * sizeof(float));
  if (((modifiers != 0) || ...)) std::abort();
  execute(kInstruction, &a, &b, &sums);
  return sums;
}

}  // namespace gemmsmith::hip::stand_in

#define GEMMSMITH_INSTRUCTION(name, type, wave, k, run)                           \
  auto __builtin_amdgcn_##name(auto... operands) {                                \
    return gemmsmith::hip::stand_in::issue<gemmsmith::hip::stand_in::Instruction{ \
        gemmsmith::DType::type, wave, k, run}>(operands...);                      \
  }

// gfx942
GEMMSMITH_INSTRUCTION(mfma_f32_16x16x16f16, f16, 64, 16, 4)
GEMMSMITH_INSTRUCTION(mfma_f32_16x16x16bf16_1k, bf16, 64, 16, 4)
GEMMSMITH_INSTRUCTION(mfma_i32_16x16x32_i8, i8, 64, 32, 8)
GEMMSMITH_INSTRUCTION(mfma_f32_16x16x32_fp8_fp8, e4m3_fnuz, 64, 32, 8)
// gfx950
GEMMSMITH_INSTRUCTION(mfma_f32_16x16x32_f16, f16, 64, 32, 8)
GEMMSMITH_INSTRUCTION(mfma_f32_16x16x32_bf16, bf16, 64, 32, 8)
GEMMSMITH_INSTRUCTION(mfma_i32_16x16x64_i8, i8, 64, 64, 16)
GEMMSMITH_INSTRUCTION(mfma_scale_f32_16x16x128_f8f6f4, e4m3, 64, 128, 32)
// gfx1201
GEMMSMITH_INSTRUCTION(wmma_f32_16x16x16_f16_w32_gfx12, f16, 32, 16, 4)
GEMMSMITH_INSTRUCTION(wmma_f32_16x16x16_bf16_w32_gfx12, bf16, 32, 16, 4)
GEMMSMITH_INSTRUCTION(wmma_f32_16x16x16_fp8_fp8_w32_gfx12, e4m3, 32, 16, 8)

auto __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(bool a_signed, auto a, bool b_signed, auto b, auto sums,
                                                      bool saturates) {
  using gemmsmith::hip::stand_in::Instruction;
  return gemmsmith::hip::stand_in::issue<Instruction{gemmsmith::DType::i8, 32, 16, 8}>(a, b, sums, !a_signed,
                                                                                       !b_signed, saturates);
}

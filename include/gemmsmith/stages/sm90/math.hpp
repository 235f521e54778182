// The main loops, as the host sees them. The rest of a kernel, the search and the model ask for these traits
// and never for a loop by name. Each loop's code is a specialisation of `MainLoop`.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/common/views.hpp"

namespace gemmsmith::stages {

/// Inputs move in panels that are this many bytes deep along K: one line of the 128-byte swizzle.
inline constexpr int kPanelBytes = 128;

enum class Math : std::uint8_t {
  half,      ///< It multiplies bf16 or f16.
  fp8,       ///< It promotes the sums to FP32 after each panel, times the block scales if there are any.
  fp8_fast,  ///< It leaves the sums in the matrix unit.
  int8,
  mxfp4,  ///< It multiplies packed MXFP4 weights by 16-bit tokens, in swapped tiles.
  int4,   ///< So do these three with packed INT4,
  nvfp4,  ///< with packed NVFP4,
  bytes,  ///< and with E4M3 or INT8 weights.
  w4a8,   ///< It multiplies packed INT4 weights by E4M3 tokens, and scales each panel's products.
};

struct LoopTraits {
  const char* name = "";  ///< It stands in the names of kernels.
  int panel_k = 128;      ///< A panel is this many elements deep.
  int weight_line_bytes = kPanelBytes;
  int token_panels = 1;      ///< One panel of weights meets this many of tokens.
  int line_scale_bytes = 0;  ///< Each line of a panel of weights brings these into its stage.
  bool transposes = false;   ///< Its inputs need not be contiguous along K.
  bool integer_sums = false;
  bool narrow_sums = false;      ///< It needs `fast_accum`.
  bool promotes = false;         ///< It adds each panel's products to a second set of accumulators.
  bool dequantizes = false;      ///< It turns the weights into the tokens' type in registers.
  bool converts_scales = false;  ///< Its producers do so, and its consumers read only the results.
  double dequantizing_work = 1;  ///< A line takes this many instructions, over those of MXFP4.
  bool writes_fp8 = false;

  /// Whether it dequantises to a 16-bit type, and so is built once for each.
  [[nodiscard]] constexpr bool has_f16_form() const { return dequantizes && token_panels == 2; }
};

constexpr LoopTraits converting_loop(const char* name, int line_bytes, int scale_bytes, double work,
                                     int token_panels = 2) {
  return {.name = name,
          .weight_line_bytes = line_bytes,
          .token_panels = token_panels,
          .line_scale_bytes = scale_bytes,
          .dequantizes = true,
          .converts_scales = true,
          .dequantizing_work = work};
}

constexpr LoopTraits traits_of(Math math) {
  switch (math) {
    case Math::half: return {.panel_k = 64, .transposes = true};
    case Math::fp8: return {.name = "fp8_", .promotes = true, .writes_fp8 = true};
    case Math::fp8_fast: return {.name = "fp8fast_", .narrow_sums = true, .writes_fp8 = true};
    case Math::int8: return {.name = "int8_", .integer_sums = true};
    case Math::mxfp4:
      return {.name = "mxfp4_",
              .weight_line_bytes = 64,
              .token_panels = 2,
              .line_scale_bytes = 4,
              .dequantizes = true};
    case Math::int4: return converting_loop("int4_", 64, 16, 1);
    case Math::nvfp4: return converting_loop("nvfp4_", 64, 16, 1);
    case Math::bytes: return converting_loop("w8_", kPanelBytes, 4, 1.7);
    case Math::w4a8: return converting_loop("w4a8_", 64, 8, 0.85, 1);
  }
  return {};
}

constexpr bool is_ocp_fp8(DType type) { return type == DType::e4m3 || type == DType::e5m2; }
constexpr bool block_scaled(const Problem& problem) { return problem.a_scales.kind == Scaling::block; }
constexpr bool has_several_scales_in_panel(const Scales& scales) {
  return varies_along_k(scales.kind) && scale_block_k(scales.kind) < 128;
}

constexpr bool multiplies(Math math, const Problem& problem) {
  const DType a = problem.a.type;
  const DType b = problem.b.type;
  const bool plain_tokens = !varies_along_k(problem.a_scales.kind);
  const bool plain_sums = plain_tokens && !varies_along_k(problem.b_scales.kind);
  switch (math) {
    case Math::half: return is_16bit(a) && a == b && plain_sums;
    case Math::fp8:
    case Math::fp8_fast:
      return is_ocp_fp8(a) && is_ocp_fp8(b) &&
             (plain_sums || (block_scaled(problem) && problem.b_scales.kind == Scaling::block));
    case Math::int8: return a == DType::i8 && b == DType::i8 && plain_sums;
    case Math::mxfp4:
      return is_16bit(a) && plain_tokens && problem.b_scales.kind == Scaling::mx &&
             problem.b.order == Order::packed;
    case Math::int4:
      // Rounding a scale to another type would round each weight twice.
      return is_16bit(a) && b == DType::u4 && problem.b.order == Order::packed &&
             (scale_type(problem.b_scales) == a || scales_sums(problem.b_scales));
    case Math::nvfp4:
      return is_16bit(a) && problem.b_scales.kind == Scaling::nv && problem.b.order == Order::packed;
    case Math::bytes: return is_16bit(a) && (b == DType::e4m3 || b == DType::i8);
    case Math::w4a8:
      return a == DType::e4m3 && b == DType::u4 && problem.b.order == Order::packed &&
             !has_several_scales_in_panel(problem.b_scales) &&
             (is_16bit(scale_type(problem.b_scales)) || scales_sums(problem.b_scales));
  }
  return false;
}

}  // namespace gemmsmith::stages

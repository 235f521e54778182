// The scales of INT4, NVFP4 and 8-bit weights, as the dequantising loops address them.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/sm90/math.hpp"

namespace gemmsmith::stages {

/// An entry is a scale with its zero point, or two of NVFP4's scales. Strides count elements.
struct LineScales {
  const void* data = nullptr;  ///< Null if the epilogue applies them.
  const std::uint8_t* zero_points = nullptr;
  std::int64_t batch_stride = 0;
  std::uint32_t line_stride = 0;
  std::uint32_t column_stride = 0;
  std::uint32_t last_column = 0;  ///< Entries beyond K take it again.
  std::uint32_t panel_shift = 0;  ///< A panel has 2 to this power of entries,
  std::uint32_t line_shift = 0;   ///< and a row of scales serves 2 to this power of lines.
  DType type = DType::f32;
  bool in_quads = false;  ///< Four entries can be read at once.
};

inline LineScales make_line_scales(const Problem& problem, const void* scales,
                                   const std::uint8_t* zero_points) {
  const Scaling kind = problem.b_scales.kind;
  const InputView view = make_block_scale_view(scales, problem.b_scales);
  const std::int64_t columns =
      varies_along_k(kind) ? ceil_div<std::int64_t>(problem.k, scale_block_k(kind)) : 1;
  if (!problem.b_scales.has_zero_points) zero_points = nullptr;
  const bool is_aligned =
      reinterpret_cast<std::uintptr_t>(scales) % 8 == 0 &&
      reinterpret_cast<std::uintptr_t>(zero_points) % 4 == 0 &&
      (view.row_stride | view.batch_stride | columns) % (kind == Scaling::nv ? 8 : 4) == 0;
  const std::uint32_t fine_shift = kind == Scaling::group64 ? 1 : 2;
  return {.data = scales_sums(problem.b_scales) ? nullptr : scales,
          .zero_points = zero_points,
          .batch_stride = view.batch_stride,
          .line_stride = static_cast<std::uint32_t>(view.row_stride),
          .column_stride = static_cast<std::uint32_t>(view.column_stride),
          .last_column = static_cast<std::uint32_t>(columns - 1),
          .panel_shift = has_several_scales_in_panel(problem.b_scales) ? fine_shift : 0,
          .line_shift = kind == Scaling::block ? 7U : 0U,
          .type = view.type,
          .in_quads = is_aligned && view.column_stride == 1};
}

}  // namespace gemmsmith::stages

// The one argument of a direct kernel.
#pragma once

#include <cstdint>

#include "gemmsmith/stages/common/formula.hpp"
#include "gemmsmith/stages/sm90/line_scales.hpp"

namespace gemmsmith::cuda::direct {

/// In bytes. A "line" is a token or an output channel.
struct Input {
  const std::uint8_t* data = nullptr;
  std::int64_t batch_stride = 0;
  std::uint32_t line_stride = 0;
  std::uint32_t panel_stride = 0;
};

/// Line i of the weights is paired with line i + `pairs`, as SwiGLU pairs gate and up, and blocks share the
/// pairs out evenly.
struct Params {
  Input a;
  Input b;
  Input a_scales;  ///< Those that vary along K.
  Input b_scales;
  stages::LineScales
      line_scales{};  ///< INT4, NVFP4 and 8-bit weights beside 16-bit tokens read these instead.
  std::uint32_t k = 0;
  std::uint32_t panels = 0;
  std::uint32_t pairs = 0;
  std::uint32_t pairs_each = 0;
  std::uint32_t blocks_with_more = 0;   ///< The first blocks have one more pair.
  std::uint32_t prefetched_panels = 0;  ///< Are drawn into L2 while the previous kernel ends.
  std::uint32_t admitting_panel = 0;    ///< The next kernel may start when a warp reaches this one.
  bool packed = false;                  ///< The weights' order.
  bool f16 = false;                     ///< The tokens' type.
  bool integer_weights = false;
  bool early_weights = false;  ///< B may be read before the previous kernel has finished.
  bool early_scales = false;   ///< So may the scales of 4-bit weights.
  bool has_terms = false;      ///< There is an alpha, a bias or a scale to apply to the sums.
  bool simple = false;         ///< Nothing else but SwiGLU or a 16-bit C stands between them and a 16-bit D.
  stages::Formula<float> formula;
};

}  // namespace gemmsmith::cuda::direct

#pragma once

#include <cstddef>
#include <limits>
#include <string_view>

#include "gemmsmith/export.hpp"

namespace gemmsmith {

/// A `cudaStream_t` or `hipStream_t`; ignored on the CPU, where calls return when the result is written.
using Stream = void*;

/// Where a problem's data lies, in the device's memory. What the problem does not use may stay null.
/// C may be D itself; nothing else may overlap D.
struct Operands {
  const void* a = nullptr;
  const void* b = nullptr;
  void* d = nullptr;
  const void* c = nullptr;
  const void* bias = nullptr;
  const void* a_scales = nullptr;
  const void* b_scales = nullptr;
  const float* a_global_scale = nullptr;  ///< With Scaling::nv; null means 1.
  const float* b_global_scale = nullptr;  ///< Each group or expert has its own, but a batch has one.
  const float* d_scale = nullptr;
  const void* gain = nullptr;  ///< It has K elements.
  const float* static_scale = nullptr;
  const void* groups = nullptr;          ///< See `Grouping`.
  const void* router_weights = nullptr;  ///< Like the ids, they are a dense [M, top].
  const std::int32_t* expert_map = nullptr;
  const void* down = nullptr;
  const void* down_scales = nullptr;
  const void* down_bias = nullptr;
  const float* hidden_scale = nullptr;
  const std::uint8_t* b_zero_points = nullptr;
  const std::uint8_t* down_zero_points = nullptr;
  const float* down_global_scale = nullptr;
};

/// For bindings that take operands by name: where the member of this name lies in `Operands`, in bytes.
GEMMSMITH_API std::size_t offset_of_operand(std::string_view name);

struct Scalars {
  double alpha = 1;
  double beta = 0;
  float clamp_min = 0;
  float clamp_max = std::numeric_limits<float>::infinity();
  float norm_eps = 1e-6F;
  float gain_offset = 0;  ///< Gemma's norm has 1.
  /// Experts' SwiGLU gives g * sigmoid(gate_slope * g) * (u + up_offset), where g is the gate but at most
  /// `gate_limit`, and u the up projection within that limit on both sides. gpt-oss has 1.702, 7 and 1.
  float gate_slope = 1;
  float gate_limit = std::numeric_limits<float>::infinity();
  float up_offset = 0;
};

}  // namespace gemmsmith

#pragma once

#include <cstdint>

#include "gemmsmith/device.hpp"
#include "gemmsmith/export.hpp"
#include "gemmsmith/operands.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith {

/// One of a product's two inputs: the activations or the weights.
enum class Input : std::uint8_t { a, b };

/// Where a quantised input goes, in the device's memory.
struct Quantized {
  void* data = nullptr;
  void* scales = nullptr;
  float* global_scale = nullptr;  ///< With Scaling::nv; if null, the block scales carry the whole range.
  /// The scale of the whole tensor is read, not written, and values beyond its range saturate. With
  /// Scaling::tensor that is `scales`.
  bool global_scale_is_given = false;
  std::uint8_t* zero_points = nullptr;  ///< With `Scales::has_zero_points`.
};

/// Writes one input of `problem`, and its scales, in the types and layouts that `problem` gives them.
/// `values` is that same matrix in f32, f16 or bf16, lying as `layout` says. The batch is 1, and weights are
/// not packed.
///
/// The elements that share a scale give it their largest magnitude. Each is divided by it, rounded to nearest
/// (ties to even) and saturated. NaN or infinity among them makes the scale NaN and the elements 0. All
/// devices give the same bits. Follows stream order, and neither allocates nor synchronises.
///
/// A scale of 16 bits is rounded up, and cannot be the one of a whole tensor. With zero points, the 16 codes
/// span a group's least and greatest value, and 0.
///
/// Only Scaling::nv without a global scale waits for the stream, so it cannot be captured,
/// and throws InputError if the block scales alone cannot carry the values' range.
GEMMSMITH_API void quantize(const Problem& problem, Input input, const void* values, const Matrix& layout,
                            const Quantized& out, const Device& device, Stream stream = nullptr);

}  // namespace gemmsmith

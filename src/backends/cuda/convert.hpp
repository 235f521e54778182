// Kernels that copy an input into another layout or type, on the current device.
#pragma once

#include "backends/cuda/runtime.hpp"
#include "backends/cuda/source.hpp"

namespace gemmsmith::cuda {

/// Whether `convert` can write `from` as `to`.
constexpr bool can_convert(const Lines& from, const Lines& to) {
  if (to.batches < from.batches) return false;
  if (from.type == to.type) return true;
  const bool widens = (is_fp8(from.type) || from.type == DType::e2m1) && is_16bit(to.type);
  return widens && to.layout != Layout::line_major && to.strides_divide_by(kChunkBits);
}

/// Writes `from` to `out`, which is aligned to 16 bytes. Where the strides allow, it stores whole chunks, and
/// so fills each row with zeros up to a multiple of 16 bytes, or a whole panel.
void convert(const Source& from, const Lines& to, void* out, cudaStream_t stream);

/// Slower, but takes any alignment and leaves the padding of a plain `to` alone. The types must be equal.
void copy_elements(const Source& from, const Lines& to, void* out, cudaStream_t stream);

}  // namespace gemmsmith::cuda

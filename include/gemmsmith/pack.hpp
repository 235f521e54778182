// Weights laid out once, in the order in which a device's kernels read them. One packing serves every M. It
// depends on the kind of device, the types, N, K, the batch, and whether the problem is gated; scales stay
// plain.
#pragma once

#include <cstddef>

#include "gemmsmith/device.hpp"
#include "gemmsmith/export.hpp"
#include "gemmsmith/operands.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith {

/// Changes whenever a packed layout does. Keep it beside packed weights that are saved.
inline constexpr int kPackedLayoutVersion = 1;

/// In these three, `problem.b` describes the plain weights. `packed` is a multiple of 16 bytes.
GEMMSMITH_API std::size_t packed_bytes(const Problem& problem, const Device& device);
/// Returns when the packed weights are complete.
GEMMSMITH_API void pack(const Problem& problem, const void* plain, void* packed, const Device& device,
                        Stream stream = nullptr);
GEMMSMITH_API void unpack(const Problem& problem, const void* packed, void* plain, const Device& device,
                          Stream stream = nullptr);

/// The same product, with B, and a layer's `down`, as `pack` leaves them.
GEMMSMITH_API Problem with_packed_weights(Problem problem);

}  // namespace gemmsmith

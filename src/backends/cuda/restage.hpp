// Lets a kernel that wants its inputs in one form run a problem that has them in another.
#pragma once

#include <memory>

#include "backends/backend.hpp"
#include "backends/cuda/lines.hpp"

namespace gemmsmith::cuda {

/// `inner` runs `staged`, which is `original` but for a, b, their scales and `constant_weights`. Each operand
/// that differs is first converted into the workspace, behind `inner`'s bytes:
///  - to any order, packed included, with other strides and 16-byte alignment;
///  - from FP8 or e2m1 to bf16 or f16, K-major with strides that are multiples of 16 bytes, or packed;
///  - mx and nv scales are multiplied in when the staged scaling is `none` or, for nv, `tensor`, whose
///  pointer
///    is then the global scale's and may be null;
///  - scales that vary along K go to another order or ld.
/// The pre-passes overlap with a dependent launch of `inner`, unless B is converted and `staged` declares it
/// fixed. They run on the device that is current now, as it is in a family's `bind`. Throws Unsupported for
/// any other difference.
std::unique_ptr<const Launcher> with_restaging(const Problem& original, const Problem& staged,
                                               std::unique_ptr<const Launcher> inner);

/// `problem` with one input as `type` in the plain `order`, in rows padded to 128 bytes. A change of type
/// multiplies mx and nv scales in.
Problem with_staged_input(Problem problem, Side side, DType type, Order order);

/// Bytes that the pre-passes read and write.
double restaging_traffic(const Problem& original, const Problem& staged);

}  // namespace gemmsmith::cuda

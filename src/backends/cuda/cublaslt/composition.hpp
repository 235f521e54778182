// Problems that one call of the library cannot run, as that call between kernels of ours.
#pragma once

#include <memory>

#include "backends/backend.hpp"

namespace gemmsmith::cublaslt {

/// What the library supports with our pre-pass before it and our epilogue after it.
inline constexpr Features kComposedFeatures =
    kDenseProduct.with(Feature::residual)
        .without(Feature::batch_invariant, DType::e4m3_fnuz, DType::e5m2_fnuz, DType::e2m1, Scaling::mx,
                 Scaling::nv);

/// The problem after a pre-pass has unpacked its weights, if they are packed.
Problem with_unpacked_weights(const Problem& problem);

/// The product alone, with sums that are not rounded. They go into D where that can hold them.
Problem bare_product(const Problem& problem);

/// Runs `product`, which takes the `bare_product`, and then the problem's epilogue as a kernel of its own.
std::unique_ptr<const Launcher> with_epilogue(int device, const Problem& problem,
                                              std::unique_ptr<const Launcher> product);

}  // namespace gemmsmith::cublaslt

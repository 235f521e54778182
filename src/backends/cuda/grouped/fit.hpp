// The products that a problem is made of, and whether the grouped kernels can run them. This needs no CUDA.
#pragma once

#include <cstdint>

#include "backends/cuda/grouped/config.hpp"
#include "gemmsmith/stages/sm90/fit.hpp"

namespace gemmsmith::cuda::grouped {

inline constexpr Features kFeatures = stages::kTileFeatures.with(Feature::groups, Feature::experts)
                                          .without(Feature::addend, Feature::residual, DType::e5m2);

/// One launch of a grouped kernel. A layer's have a row of D for each slot, sorted by expert.
struct Product {
  Problem problem;
  bool gathers = false;  ///< Its rows take their tokens from anywhere in A.
  bool interleaved = false;
  bool scales_by_half = false;  ///< The up projection has its own blocks of scales.
};

/// The problem has no prologue. If it is no layer, it is its own first product.
Product first_product(const Problem& problem, bool copies_tokens = false);
Product second_product(const Problem& layer);

/// A quantiser's block has too little to do with fewer elements.
inline constexpr std::int64_t kShortRow = 2048;

/// Tokens' rows in the workspace, as the kernels read them best.
Matrix staged_rows(DType type, std::int64_t k);
Scales staged_scales(Scaling kind, std::int64_t k);

/// However the rows fall into groups, they make no more strips than this.
std::int64_t most_strips(const Problem& product, int height);
std::int64_t steps_of(const Problem& product, const ProductConfig& config);
stages::SharedLayout shared_layout(const Problem& product, const ProductConfig& config, int shared_limit);

/// These return null if it can run, else the reason.
const char* why_not(const Product& product, const ProductConfig& config, int shared_limit);
const char* why_not(const Problem& problem, const Config& config, int shared_limit);

}  // namespace gemmsmith::cuda::grouped

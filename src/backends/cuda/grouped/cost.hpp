// How long a grouped kernel takes, if every row chooses its group at random. This needs no CUDA.
#pragma once

#include <vector>

#include "backends/cuda/grouped/fit.hpp"
#include "gemmsmith/plan.hpp"
#include "model/hopper/figures.hpp"

namespace gemmsmith::cuda::grouped {

/// This many groups are expected to have so many rows. Empty ones are left out.
struct GroupSize {
  double rows;
  double groups;
};

struct Cost {
  double us = 0;
  TimeParts parts;
};

/// The problem has no prologue. It, the device and the figures must outlive this.
class ProblemCost {
 public:
  ProblemCost(const Problem& problem, const Device& device, const model::hopper::GroupedFigures& figures);

  /// The least comes first.
  [[nodiscard]] const std::vector<GroupSize>& sizes() const { return sizes_; }
  [[nodiscard]] Cost of(const Product& product, const ProductConfig& config) const;
  /// Adds what a layer takes beside its two products.
  [[nodiscard]] Cost of_layer(const Config& config, const Cost& first, const Cost& down) const;
  [[nodiscard]] Cost of(const Config& config) const;

 private:
  [[nodiscard]] double us_of(double clocks) const { return clocks / (1e3 * device_.clock_ghz); }

  const Problem& problem_;
  const Device& device_;
  const model::hopper::GroupedFigures& figures_;
  std::vector<GroupSize> sizes_;
};

}  // namespace gemmsmith::cuda::grouped

// What the models of dense products need in order to rate groups and layers of experts. They assume even
// routing.
#pragma once

#include <optional>

#include "gemmsmith/plan.hpp"

namespace gemmsmith::model {

struct Estimate {
  TimeParts parts;
  double us = 0;

  Estimate& operator+=(const Estimate& other);
};

/// Ungrouped batches that do a problem's work. They are never empty.
struct EvenProducts {
  Problem first;
  std::optional<Problem> second;  ///< Only a layer has one.
};

/// An ungrouped problem stands for itself.
EvenProducts even_products(const Problem& problem);

/// The time of the passes around the products, where nothing is fused.
Estimate estimate_passes(const Problem& problem, const Device& device);

}  // namespace gemmsmith::model

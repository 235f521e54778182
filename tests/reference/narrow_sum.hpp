// Sums as a GPU's FP8 unit makes them.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

namespace gemmsmith::reference {

using Products = std::span<const double>;

inline double truncate(double value, int last_place) {
  return std::ldexp(std::trunc(std::ldexp(value, -last_place)), last_place);
}

/// A model of Hopper's FP8 unit: 32 products and the sum so far are cut to 13 fraction bits of the largest.
inline double narrow_sum(Products products) {
  double sum = 0;
  for (std::size_t first = 0; first < products.size(); first += 32) {
    const Products step = products.subspan(first, std::min<std::size_t>(32, products.size() - first));
    double largest = std::abs(sum);
    for (const double product : step) largest = std::max(largest, std::abs(product));
    if (largest == 0) continue;
    const int last_place = std::ilogb(largest) - 13;
    sum = truncate(sum, last_place);
    for (const double product : step) sum += truncate(product, last_place);
    if (sum != 0) sum = truncate(sum, std::ilogb(sum) - 13);
  }
  return sum;
}

inline double promoted_sum(Products products) {
  float sum = 0;
  for (std::size_t first = 0; first < products.size(); first += 128)
    sum += static_cast<float>(
        narrow_sum(products.subspan(first, std::min<std::size_t>(128, products.size() - first))));
  return sum;
}

}  // namespace gemmsmith::reference

// The least time that a device's peak rates allow a problem.
#pragma once

#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"
#include "measure/routing.hpp"

namespace gemmsmith::measure {

double flops_of(const Problem& problem, const Load& load);
/// Counts each operand once, without its padding. It leaves out idle groups, and a layer's hidden values.
double traffic_bytes_of(const Problem& problem, const Load& load);

/// The memory that the operands take, idle groups included.
double operand_bytes_of(const Problem& problem);

/// These two count for the routing that the tuner times.
inline double flops_of(const Problem& problem) {
  return flops_of(problem, expected_load(problem, Routing::mixed));
}
inline double traffic_bytes_of(const Problem& problem) {
  return traffic_bytes_of(problem, expected_load(problem, Routing::mixed));
}

struct Roofline {
  double tflops = 0;  ///< This is the peak rate for the problem's types.
  double memory_gbps = 0;

  static Roofline of(const Device& device, const Problem& problem);
  /// A rate that is not known sets no limit.
  [[nodiscard]] double limit_us(double flops, double bytes) const;
  [[nodiscard]] double limit_us(const Problem& problem) const {
    return limit_us(flops_of(problem), traffic_bytes_of(problem));
  }
};

}  // namespace gemmsmith::measure

// The least time that a device's peak rates allow a problem.
#pragma once

#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith::measure {

double flops_of(const Problem& problem);
/// Counts each operand once, without its padding.
double traffic_bytes_of(const Problem& problem);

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

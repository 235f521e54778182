#include "measure/roofline.hpp"

#include <algorithm>

#include "core/operands.hpp"
#include "core/prologue.hpp"

namespace gemmsmith::measure {

double flops_of(const Problem& problem) {
  double flops = 2;
  for (const std::int64_t size : {problem.m, problem.n, problem.k, problem.batch})
    flops *= static_cast<double>(size);
  return flops;
}

double traffic_bytes_of(const Problem& problem) {
  double bytes = 0;
  for (const OperandInfo& info : kOperands) {
    const Extent extent = extent_of(problem, info.operand);
    const double matrices = extent.batch_stride == 0 ? 1 : static_cast<double>(extent.batch);
    bytes += matrices * static_cast<double>(extent.rows) * static_cast<double>(extent.columns) *
             bits_of(extent.type) / 8;
  }
  return bytes;
}

Roofline Roofline::of(const Device& device, const Problem& problem) {
  const DType tokens = after_prologue(problem).a.type;
  double tflops = bits_of(tokens) == 16 ? device.tflops_16bit : device.tflops_8bit;
  if (tokens == DType::f64) tflops = device.tflops_f64;
  if (tokens == DType::f32 || problem.b.type == DType::f32)
    tflops = problem.numerics.tf32 ? std::max(device.tflops_f32, device.tflops_16bit / 2) : device.tflops_f32;
  return {tflops, device.memory_gbps};
}

double Roofline::limit_us(double flops, double bytes) const {
  return std::max(tflops > 0 ? flops / tflops / 1e6 : 0, memory_gbps > 0 ? bytes / memory_gbps / 1e3 : 0);
}

}  // namespace gemmsmith::measure

#include "measure/roofline.hpp"

#include <algorithm>

#include "core/operands.hpp"
#include "core/prologue.hpp"

namespace gemmsmith::measure {

double flops_of(const Problem& problem, const Load& load) {
  const std::int64_t columns = problem.n + (problem.routed() ? problem.hidden_columns() : 0);
  return 2 * load.rows * static_cast<double>(columns) * static_cast<double>(problem.k);
}

double traffic_bytes_of(const Problem& problem, const Load& load) {
  double bytes = 0;
  for (const OperandInfo& info : kOperands) {
    const Extent extent = extent_of(problem, info.operand);
    const bool of_tokens =
        info.operand == Operand::a || info.operand == Operand::a_scales || info.operand == Operand::d;
    double matrices = extent.batch_stride == 0 ? 1 : load.groups;
    if (of_tokens && problem.grouping == Grouping::counts && problem.m > 0)
      matrices = load.rows / static_cast<double>(problem.m);
    bytes += matrices * static_cast<double>(extent.rows) * static_cast<double>(extent.columns) *
             bits_of(extent.type) / 8;
  }
  return bytes;
}

double operand_bytes_of(const Problem& problem) {
  const auto batch = static_cast<double>(problem.batch);
  return traffic_bytes_of(problem, {static_cast<double>(problem.m) * batch, batch});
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

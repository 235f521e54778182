#include "model/gpu_device.hpp"

namespace gemmsmith::model {
namespace {

/// Operations a clock on one multiprocessor; a multiply-add is two.
struct UnitRates {
  int f64;
  int f32;
  int matrix_16bit;
};

UnitRates unit_rates(int major, int minor) {
  if (major == 8 && minor == 0) return {64, 128, 2048};
  if (major == 9) return {128, 256, 4096};
  if (major == 10) return {minor == 0 ? 128 : 4, 256, 8192};
  return {4, 256, 1024};
}

}  // namespace

Device describe_gpu(const GpuAttributes& attributes) {
  const UnitRates rates = unit_rates(attributes.major, attributes.minor);
  const double clock_ghz = attributes.clock_khz * 1e-6;
  const double tera_clocks = attributes.multiprocessors * clock_ghz * 1e-3;
  constexpr double kTransfersPerClock = 2;
  return {
      .kind = DeviceKind::cuda,
      .index = attributes.index,
      .name = attributes.name,
      .arch = "sm_" + std::to_string(attributes.major) + std::to_string(attributes.minor),
      .compute_units = attributes.multiprocessors,
      .clock_ghz = clock_ghz,
      .l1_bytes = attributes.shared_bytes_per_block,
      .l2_bytes = attributes.l2_bytes,
      .memory_bytes = attributes.memory_bytes,
      .memory_gbps = kTransfersPerClock * attributes.memory_clock_khz * 1e-6 * attributes.memory_bus_bits / 8,
      .tflops_f64 = rates.f64 * tera_clocks,
      .tflops_f32 = rates.f32 * tera_clocks,
      .tflops_16bit = rates.matrix_16bit * tera_clocks,
      .tflops_8bit = 2 * rates.matrix_16bit * tera_clocks};
}

}  // namespace gemmsmith::model

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/export.hpp"

namespace gemmsmith {

/// `cuda` is an NVIDIA GPU, and `hip` an AMD one.
enum class DeviceKind : std::uint8_t { cpu, cuda, hip };

/// Hardware as data. Rates are for the whole device.
struct Device {
  DeviceKind kind = DeviceKind::cpu;
  int index = 0;
  std::string name;       ///< As the hardware reports it; table rows are matched on it.
  std::string arch;       ///< "sm_90", or the CPU's best instruction set.
  int compute_units = 1;  ///< Multiprocessors, or threads that we may use.
  int chiplets = 1;
  double clock_ghz = 0;
  std::int64_t l1_bytes = 0;  ///< Of one unit. On a GPU, the shared memory that one block may take.
  std::int64_t l2_bytes = 0;  ///< Of one core on a CPU, of the device on a GPU.
  std::int64_t l3_bytes = 0;
  std::int64_t memory_bytes = 0;
  double memory_gbps = 0;
  double tflops_f64 = 0;
  double tflops_f32 = 0;
  double tflops_16bit = 0;
  double tflops_8bit = 0;

  bool operator==(const Device&) const = default;
};

/// "cpu" or "cuda:0": what `find_device` takes.
GEMMSMITH_API std::string id_of(const Device& device);

/// The devices of this machine: GPUs first, then the CPU.
GEMMSMITH_API const std::vector<Device>& devices();

/// Takes "auto" (a GPU if there is one), "cpu", "cuda[:I]" or "hip[:I]". Throws InputError otherwise.
GEMMSMITH_API const Device& find_device(std::string_view id = "auto");

/// The CPU with this many threads, or fewer under a quota of CPU time. With 0, as many as OpenMP would give
/// the calling thread now, which is what `find_device` takes.
GEMMSMITH_API const Device& cpu_device(int threads = 0);

}  // namespace gemmsmith

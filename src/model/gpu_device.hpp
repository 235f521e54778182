#pragma once

#include <cstdint>
#include <string>

#include "gemmsmith/device.hpp"

namespace gemmsmith::model {

/// What an NVIDIA card reports about itself.
struct GpuAttributes {
  int index = 0;
  std::string name;
  int major = 0;
  int minor = 0;
  int multiprocessors = 0;
  int clock_khz = 0;
  int memory_clock_khz = 0;
  int memory_bus_bits = 0;
  std::int64_t shared_bytes_per_block = 0;
  std::int64_t l2_bytes = 0;
  std::int64_t memory_bytes = 0;
};

/// The rates are peaks at the highest clock, which a card under load does not hold.
Device describe_gpu(const GpuAttributes& attributes);

}  // namespace gemmsmith::model

// Times that were measured elsewhere: a CSV with the columns M, N, K and us, as aiter's tuned tables are.
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "gemmsmith/device.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith::calibrate {

struct TimedProblem {
  Problem problem;
  double us = 0;
};

struct Timings {
  std::vector<TimedProblem> rows;
  std::int64_t of_other_devices = 0;  ///< The columns gfx and cu_num tell this, where the file has them.
  std::int64_t failed = 0;            ///< Rows whose time is not positive, or infinite.
};

/// Throws InputError for a row that cannot be read, or if none is left.
Timings read_timings(const std::filesystem::path& path, const Device& device, Precision precision);

}  // namespace gemmsmith::calibrate

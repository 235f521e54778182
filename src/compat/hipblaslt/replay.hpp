// Times one GEMM as hipblaslt-bench does, on our back ends, and prints what that program would.
#pragma once

#include <cstdint>
#include <optional>

#include "measure/testbed.hpp"
#include "workload/hipblaslt_call.hpp"

namespace gemmsmith::hipblaslt {

struct Replay {
  workload::HipblasltCall call;
  Scalars scalars;
  bool in_place = false;

  std::optional<std::int64_t> index;      ///< If set, only the solution with this index runs.
  std::optional<std::int64_t> requested;  ///< If set, only this many of the first solutions run.
  int split_k = 0;                        ///< Unless this is 0, only solutions with this knob run.
  int group = 0;
  std::optional<std::int64_t> workspace_bytes;
  double skip_ratio = 0;

  std::int64_t iterations = 1;
  std::int64_t cold_iterations = 0;
  std::int64_t rotating_mib = 0;
  bool verify = false;

  // These only shape the output.
  bool flush = false;
  bool gpu_timer = false;
  bool kernel_info = false;
  bool function_name = false;
  bool tuning = false;
};

struct ReplayOutcome {
  /// The fastest solution that did not fail, as a row of a tuning file.
  std::optional<io::Columns> winner;
  bool has_failures = false;
};

/// Results go to standard output as they come, and the reasons for failures to standard error.
ReplayOutcome replay(const Replay& request, measure::Testbed& testbed);

void print_banner(const Device& device, int device_id, std::size_t device_count);

}  // namespace gemmsmith::hipblaslt

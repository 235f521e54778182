// From a workload to the problems that get measured.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "formats/workload.hpp"

namespace gemmsmith::tune {

struct Job {
  Problem problem;
  std::int64_t count = 0;  ///< 0 for a rung of the ladder of M.
  /// It stands for other jobs' calls with their weights packed, and is reported beside them.
  bool swizzled = false;
  std::string bench_line = {};  ///< See Workload::Entry. It is not saved.

  bool operator==(const Job&) const = default;
};

struct JobOptions {
  bool constant_weights = false;  ///< Every problem gets this promise.
  bool swizzle = false;           ///< Every problem is also tuned with packed weights.
  /// Every weight shape is also tuned at the powers of two up to this M, or up to its own largest. 0: none.
  std::int64_t ladder_top = 0;
};

/// Distinct problems, the workload's first and in its order.
std::vector<Job> make_jobs(const formats::Workload& workload, const JobOptions& options = {});

/// The problem that `JobOptions::swizzle` adds for this one, which is itself if it is packed.
Problem swizzled_twin(const Problem& problem);

}  // namespace gemmsmith::tune

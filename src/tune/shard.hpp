// Dividing jobs among processes that do not talk to each other.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/device.hpp"
#include "workload/job.hpp"

namespace gemmsmith::tune {

struct Shard {
  static constexpr std::int64_t kMost = 100'000;

  std::int64_t index = 0;  ///< It counts from 0.
  std::int64_t count = 1;

  /// Reads "I/N". Throws InputError.
  static Shard parse(std::string_view text);
  bool operator==(const Shard&) const = default;
};

/// Takes a variable's name, and returns its value or null.
using Environment = std::function<const char*(const char*)>;

/// This process's part of a Slurm job: its task of an `srun` step, within its task of a job array. Throws
/// InputError for variables that make no sense.
Shard slurm_shard(const Environment& environment);

/// Picks a GPU by the task's number on its node, because Slurm may show every task all of the node's GPUs.
Device slurm_device(const Environment& environment);

/// The jobs of one shard, in their order. Shards get about the same predicted tuning time, and a problem
/// stays with its swizzled twin.
std::vector<workload::Job> jobs_of(const Shard& shard, const std::vector<workload::Job>& jobs,
                                   DeviceKind kind);

/// "WORKLOAD:I/N", by which a table tells which shards it holds. WORKLOAD is a digest of all the jobs.
std::string shard_label(const Shard& shard, const std::vector<workload::Job>& jobs);
/// For each sharded run that the labels come from, a sentence on the shards that they lack.
std::vector<std::string> missing_shards(const std::set<std::string>& labels);

/// Returns sixteen hexadecimal digits, the same on every machine. They are no defence against forgery.
std::string digest_of(std::string_view bytes);

}  // namespace gemmsmith::tune

// What the operating system says about this machine and the share of it that the process may use.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "gemmsmith/device.hpp"

namespace gemmsmith::cpu {

/// The tightest limits of the process's control group and its ancestors, in version 1 or 2.
struct GroupLimits {
  std::optional<int> cpus;
  std::optional<std::int64_t> memory_bytes;
};

/// `root` stands for "/".
GroupLimits group_limits(const std::filesystem::path& root = "/");

inline constexpr int kMostThreads = 1024;

/// `wanted`, or with 0 what OpenMP would give the calling thread now, within the process's quota of CPU time.
int usable_threads(int wanted = 0);

Device describe_host(int threads = usable_threads());
std::int64_t available_memory();

}  // namespace gemmsmith::cpu

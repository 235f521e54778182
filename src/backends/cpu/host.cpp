#include "backends/cpu/host.hpp"

#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <string>
#include <string_view>

#include "backends/cpu/amx.hpp"
#include "backends/cpu/kernels.hpp"
#include "gemmsmith/stages/common/portable.hpp"
#include "model/cpu/cost.hpp"

namespace gemmsmith::cpu {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kKibibyte = 1024;

/// The value of the first line that reads `key : value`, or nothing.
std::string field_of(const fs::path& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    const std::size_t value = line.find_first_not_of(" \t:", key.size());
    if (value != std::string::npos && line.find(':') < value) return line.substr(value);
  }
  return {};
}

/// Number `position` of a file, or 0 where it is missing or is a word such as "max".
std::int64_t number_in(const fs::path& path, int position = 0) {
  std::ifstream file(path);
  std::int64_t number = 0;
  for (int i = 0; i <= position; ++i) {
    if (!(file >> number)) return 0;
  }
  return number;
}

template <typename Int>
void tighten(std::optional<Int>& limit, Int value) {
  if (value > 0) limit = std::min(value, limit.value_or(value));
}

void apply_group(const fs::path& group, GroupLimits& limits) {
  const auto apply_quota = [&](std::int64_t quota, std::int64_t period) {
    if (period > 0) tighten(limits.cpus, static_cast<int>(stages::ceil_div(quota, period)));
  };
  apply_quota(number_in(group / "cpu.max"), number_in(group / "cpu.max", 1));
  apply_quota(number_in(group / "cpu.cfs_quota_us"), number_in(group / "cpu.cfs_period_us"));
  tighten(limits.memory_bytes, number_in(group / "memory.max"));
  tighten(limits.memory_bytes, number_in(group / "memory.limit_in_bytes"));
}

std::int64_t cache_bytes(int level, std::int64_t fallback) {
  for (int index = 0; index < 8; ++index) {
    const fs::path cache = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    std::string type;
    std::ifstream(cache / "type") >> type;
    const std::int64_t size = number_in(cache / "size") * kKibibyte;
    if (number_in(cache / "level") == level && type != "Instruction" && size > 0) return size;
  }
  return fallback;
}

double clock_ghz() {
  const std::int64_t khz = number_in("/sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq");
  if (khz > 0) return static_cast<double>(khz) / 1e6;
  const double mhz = std::strtod(field_of("/proc/cpuinfo", "cpu MHz").c_str(), nullptr);
  return mhz > 0 ? mhz / 1e3 : 2.5;
}

std::int64_t within_group(std::int64_t bytes) {
  return std::min(bytes, group_limits().memory_bytes.value_or(bytes));
}

int physical_cores() {
  const int threads_per_core = number_in("/sys/devices/system/cpu/smt/active") == 1 ? 2 : 1;
  return std::max(static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)) / threads_per_core, 1);
}

}  // namespace

GroupLimits group_limits(const fs::path& root) {
  GroupLimits limits;
  std::ifstream memberships(root / "proc/self/cgroup");
  // Each line reads `id:controllers:/path`; version 2 names no controllers.
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    fs::path group = root / "sys/fs/cgroup" / controllers;
    apply_group(group, limits);
    for (const fs::path& part : fs::path(path).relative_path()) apply_group(group /= part, limits);
  }
  return limits;
}

int usable_threads(int wanted) {
  // OpenMP accounts for OMP_NUM_THREADS and the affinity mask, but not for a quota.
  static const int quota = group_limits().cpus.value_or(kMostThreads);
  return std::min({wanted > 0 ? wanted : omp_get_max_threads(), omp_get_thread_limit(), quota, kMostThreads});
}

Device describe_host(int threads) {
  const std::string model = field_of("/proc/cpuinfo", "model name");
  Device device{.kind = DeviceKind::cpu,
                .name = model.empty() ? "CPU" : model,
                .compute_units = threads,
                .clock_ghz = clock_ghz(),
                .l1_bytes = cache_bytes(1, 32 * kKibibyte),
                .l2_bytes = cache_bytes(2, 512 * kKibibyte),
                .l3_bytes = cache_bytes(3, 0),
                .memory_bytes = within_group(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE))};
  InstructionSet best = supported_kernels().front().isa;
  best.has_amx = amx::is_present();
  estimate_rates(device, best, std::min(device.compute_units, physical_cores()));
  return device;
}

std::int64_t available_memory() {
  const std::int64_t kibibytes = std::strtoll(field_of("/proc/meminfo", "MemAvailable").c_str(), nullptr, 10);
  return within_group(kibibytes > 0 ? kibibytes * kKibibyte
                                    : sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

}  // namespace gemmsmith::cpu

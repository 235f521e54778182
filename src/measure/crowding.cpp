#include "measure/crowding.hpp"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>

namespace gemmsmith::measure {
namespace {

namespace fs = std::filesystem;

/// A thread that shares its core with one other waits for half of the time.
constexpr double kMostWaitingShare = 0.2;

/// How long each thread has been ready to run without a core. Empty if the kernel does not say.
std::map<std::string, std::chrono::nanoseconds> read_waits() {
  std::map<std::string, std::chrono::nanoseconds> waits;
  std::error_code ignored;
  for (const fs::directory_entry& thread : fs::directory_iterator("/proc/self/task", ignored)) {
    std::int64_t running = 0;
    std::int64_t waiting = 0;
    if (std::ifstream(thread.path() / "schedstat") >> running >> waiting)
      waits.emplace(thread.path().filename().string(), waiting);
  }
  return waits;
}

}  // namespace

CrowdingWatch::CrowdingWatch() : waits_(read_waits()) {}

bool CrowdingWatch::is_crowded() const {
  const auto limit = kMostWaitingShare * (std::chrono::steady_clock::now() - start_);
  return std::ranges::any_of(read_waits(), [&](const auto& thread) {
    const auto before = waits_.find(thread.first);
    return (before == waits_.end() ? thread.second : thread.second - before->second) > limit;
  });
}

}  // namespace gemmsmith::measure

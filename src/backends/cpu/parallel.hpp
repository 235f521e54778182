#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace gemmsmith::cpu {

/// Calls `body(thread)` on each thread of an OpenMP team of at most `threads`. It works in a forked child
/// too.
void on_team(int threads, const std::function<void(int)>& body);

/// Calls `body(item, thread)` for each item below `count`, with `thread` below `threads`. Items are taken as
/// threads become free, so a team that is smaller than asked for, or a thread that is held up, does no harm.
template <typename Body>
void parallel_for(std::int64_t count, int threads, const Body& body) {
  if (threads <= 1 || count <= 1) {
    for (std::int64_t item = 0; item < count; ++item) body(item, 0);
    return;
  }
  std::atomic<std::int64_t> next = 0;
  on_team(threads, [&](int thread) {
    for (std::int64_t item = next++; item < count; item = next++) body(item, thread);
  });
}

}  // namespace gemmsmith::cpu

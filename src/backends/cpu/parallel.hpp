#pragma once

#include <omp.h>

#include <atomic>
#include <cstdint>

namespace gemmsmith::cpu {

/// Calls `body(item, thread)` for each item below `count`, with `thread` below `threads`. Items are taken as
/// threads become free, so a team that is smaller than asked for, or a thread that is held up, does no harm.
template <typename Body>
void parallel_for(std::int64_t count, int threads, const Body& body) {
  if (threads <= 1 || count <= 1) {
    for (std::int64_t item = 0; item < count; ++item) body(item, 0);
    return;
  }
  std::atomic<std::int64_t> next = 0;
#pragma omp parallel num_threads(threads)
  for (std::int64_t item = next++; item < count; item = next++) body(item, omp_get_thread_num());
}

}  // namespace gemmsmith::cpu

// A GPU's threads as fibers on one host thread. It checks addressing and barriers, and says nothing of the
// hardware's memory order.
#pragma once

#include <cstdint>
#include <functional>

namespace gemmsmith::fibers {

inline constexpr int kMostThreads = 256;

struct Index {
  unsigned x = 0;
};

/// Of the fiber that is running.
inline Index thread;
inline Index block;

/// Blocks run one at a time, odd ones first. Each wave runs as far ahead of the others as the barriers let
/// it: the first wave in even blocks, and the last in odd ones. Its lanes run in order from one barrier to
/// the next. Throws if only some threads reach a barrier.
void run_grid(std::int64_t blocks, int threads, int wave_size, const std::function<void()>& kernel,
              const std::function<void()>& before_block = {});

void wave_barrier();
/// Returns whether any thread voted.
bool block_barrier(bool vote = false);

}  // namespace gemmsmith::fibers

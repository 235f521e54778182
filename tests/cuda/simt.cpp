#include "cuda/simt.hpp"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <span>
#include <stdexcept>
#include <vector>

namespace gemmsmith::simt {
namespace {

enum class Stop : std::uint8_t { warp_barrier, block_barrier, end };

struct Thread {
  ucontext_t context{};
  Stop stop = Stop::end;
  bool vote = false;
  std::array<std::byte, 65536> stack;
};

std::vector<Thread>& all_threads() {
  static std::vector<Thread> threads(kMostThreads);
  return threads;
}

ucontext_t scheduler;
const std::function<void()>* running_kernel = nullptr;
bool any_vote = false;

void stop_at(Stop stop, bool vote = false) {
  Thread& thread = all_threads()[threadIdx.x];
  thread.stop = stop;
  thread.vote = vote;
  swapcontext(&thread.context, &scheduler);
}

void run_thread() {
  (*running_kernel)();
  all_threads()[threadIdx.x].stop = Stop::end;
}

Stop common_stop(std::span<const Thread> threads) {
  const Stop stop = threads.front().stop;
  if (std::ranges::any_of(threads, [stop](const Thread& thread) { return thread.stop != stop; })) {
    throw std::logic_error("only some threads reached a barrier");
  }
  return stop;
}

void run_block(std::span<Thread> threads) {
  for (Thread& thread : threads) {
    getcontext(&thread.context);
    thread.context.uc_stack = {.ss_sp = thread.stack.data(), .ss_size = thread.stack.size()};
    thread.context.uc_link = &scheduler;
    makecontext(&thread.context, run_thread, 0);
  }
  do {
    for (unsigned first = 0; first < threads.size(); first += kWarpSize) {
      do {
        for (threadIdx.x = first; threadIdx.x < first + kWarpSize; ++threadIdx.x) {
          swapcontext(&scheduler, &threads[threadIdx.x].context);
        }
      } while (common_stop(threads.subspan(first, kWarpSize)) == Stop::warp_barrier);
    }
    any_vote = std::ranges::any_of(threads, &Thread::vote);
  } while (common_stop(threads) != Stop::end);
}

}  // namespace

void run_grid(std::int64_t blocks, int threads, const std::function<void()>& kernel) {
  running_kernel = &kernel;
  blockDim.x = threads;
  for (const unsigned first : {1U, 0U}) {
    for (blockIdx.x = first; blockIdx.x < blocks; blockIdx.x += 2)
      run_block(std::span(all_threads()).first(threads));
  }
}

}  // namespace gemmsmith::simt

void __syncwarp() { gemmsmith::simt::stop_at(gemmsmith::simt::Stop::warp_barrier); }

int __syncthreads_or(int predicate) {
  gemmsmith::simt::stop_at(gemmsmith::simt::Stop::block_barrier, predicate != 0);
  return gemmsmith::simt::any_vote ? 1 : 0;
}

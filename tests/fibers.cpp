// A fiber starts through its context, and from then on is switched with jumps: swapcontext asks the kernel
// for the signal mask each time, which takes far longer than a lane's work. Fortified jumps refuse to change
// stacks.
#undef _FORTIFY_SOURCE

#include "fibers.hpp"

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <span>
#include <stdexcept>
#include <vector>

namespace gemmsmith::fibers {
namespace {

enum class Stop : std::uint8_t { wave_barrier, block_barrier, end };

struct Fiber {
  /// Not a power of two, which would put every fiber's frames in the same sets of the cache.
  std::array<std::byte, 65536 + 64> stack;
  std::jmp_buf resume;
  Stop stop = Stop::end;
  bool vote = false;
};

std::vector<Fiber> all;
std::jmp_buf scheduler;
const std::function<void()>* running_kernel = nullptr;
unsigned end_of_wave = 0;
bool any_vote = false;

/// Hands over to the next lane, or from the last one to the scheduler.
void stop_at(Stop stop) {
  Fiber& fiber = all[thread.x];
  fiber.stop = stop;
  if (_setjmp(fiber.resume) == 0) _longjmp(++thread.x < end_of_wave ? all[thread.x].resume : scheduler, 1);
}

void serve() {
  for (;;) {
    stop_at(Stop::end);
    (*running_kernel)();
  }
}

void start(unsigned index) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = all[index].stack.data(), .ss_size = all[index].stack.size()};
  context.uc_link = nullptr;
  makecontext(&context, serve, 0);
  thread.x = index;
  end_of_wave = 0;
  if (_setjmp(scheduler) == 0) setcontext(&context);
}

void resume_wave(unsigned first, unsigned size) {
  thread.x = first;
  end_of_wave = first + size;
  if (_setjmp(scheduler) == 0) _longjmp(all[thread.x].resume, 1);
}

Stop common_stop(std::span<const Fiber> fibers) {
  const Stop stop = fibers.front().stop;
  if (std::ranges::count(fibers, stop, &Fiber::stop) == std::ssize(fibers)) return stop;
  all.clear();
  throw std::logic_error("only some threads reached a barrier");
}

void run_block(std::span<const Fiber> fibers, unsigned wave_size) {
  do {
    for (unsigned done = 0; done < fibers.size(); done += wave_size) {
      const unsigned first = block.x % 2 == 0 ? done : fibers.size() - wave_size - done;
      do {
        resume_wave(first, wave_size);
      } while (common_stop(fibers.subspan(first, wave_size)) == Stop::wave_barrier);
    }
    any_vote = std::ranges::any_of(fibers, &Fiber::vote);
  } while (common_stop(fibers) != Stop::end);
}

}  // namespace

void run_grid(std::int64_t blocks, int threads, int wave_size, const std::function<void()>& kernel,
              const std::function<void()>& before_block) {
  if (all.empty()) {
    all.resize(kMostThreads);
    for (unsigned index = 0; index < kMostThreads; ++index) start(index);
  }
  running_kernel = &kernel;
  for (const unsigned first : {1U, 0U}) {
    for (block.x = first; block.x < blocks; block.x += 2) {
      if (before_block) before_block();
      run_block(std::span(all).first(threads), wave_size);
    }
  }
}

void wave_barrier() { stop_at(Stop::wave_barrier); }

bool block_barrier(bool vote) {
  all[thread.x].vote = vote;
  stop_at(Stop::block_barrier);
  return any_vote;
}

}  // namespace gemmsmith::fibers

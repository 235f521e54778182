// For ThreadSanitizer. The products are too small to wake OpenMP, whose locks it cannot see.
#include <array>
#include <latch>
#include <sstream>
#include <thread>

#include "gemmsmith/gemmsmith.hpp"
#include "runtime/call_record.hpp"
#include "runtime/plan_cache.hpp"
#include "support.hpp"

namespace gemmsmith {
namespace {

constexpr int kThreads = 8;
constexpr int kCalls = 300;

void on_all_threads(const std::function<void(int)>& call) {
  std::latch ready(kThreads);
  std::array<std::jthread, kThreads> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads[thread] = std::jthread([&, thread] {
      ready.arrive_and_wait();
      for (int i = 0; i < kCalls; ++i) call(1 + (thread + i * i) % 47);
    });
  }
}

Problem problem_of(int m) { return make_problem(m, 4, 4, Precision::f32); }

// First, since the log is opened at the process's first product.
TEST(Races, EveryCallGetsAWholeLineOfTheLog) {
  const test::Scratch scratch;
  ::setenv("GEMMSMITH_LOG", (scratch / "calls.log").c_str(), 1);
  const Device& cpu = find_device("cpu");
  on_all_threads([&](int m) {
    const std::vector<float> ones(256, 1);
    std::vector<float> out(256);
    matmul(problem_of(m), {.a = ones.data(), .b = ones.data(), .d = out.data()}, {}, cpu);
    EXPECT_EQ(out[4 * m - 1], 4);
  });
  std::istringstream log(read_file(scratch / "calls.log", 1 << 24));
  std::int64_t calls = 0;
  for (std::string line; std::getline(log, line);)
    calls += is_call_log_header(line) ? 0 : parse_call_record(line).count;
  EXPECT_EQ(calls, kThreads * kCalls);
}

TEST(Races, ThePlanCacheServesManyThreadsWhileItEvicts) {
  PlanCache cache(16);
  const Device& cpu = find_device("cpu");
  on_all_threads([&](int m) {
    EXPECT_EQ(cache.get(problem_of(m), cpu).problem().m, m);
    EXPECT_LE(cache.size(), 16U);
  });
}

}  // namespace
}  // namespace gemmsmith

// GNU's OpenMP keeps a team for each thread that has led one. A forked child inherits that record without the
// team's threads, and would wait for them for ever. So there, a new thread leads in place of the one that
// forked.
#include "backends/cpu/parallel.hpp"

#include <omp.h>
#include <pthread.h>

#include <atomic>
#include <thread>

namespace gemmsmith::cpu {
namespace {

void lead_team(int threads, const std::function<void(int)>& body) {
#pragma omp parallel num_threads(threads)
  body(omp_get_thread_num());
}

/// Serves one thread, and lives as long as the process.
class Deputy {
 public:
  Deputy() { std::thread(&Deputy::serve, this).detach(); }

  void lead(int threads, const std::function<void(int)>& body) {
    threads_ = threads;
    body_ = &body;
    busy_ = true;
    busy_.notify_all();
    busy_.wait(true);
  }

 private:
  [[noreturn]] void serve() {
    for (;;) {
      busy_.wait(false);
      lead_team(threads_, *body_);
      busy_ = false;
      busy_.notify_all();
    }
  }

  int threads_ = 1;
  const std::function<void(int)>* body_ = nullptr;
  std::atomic<bool> busy_ = false;
};

thread_local bool has_forked = false;
thread_local Deputy* deputy = nullptr;

// When the library is loaded, since another library's team is as fatal as our own.
[[gnu::constructor]] void watch_for_forks() {
  pthread_atfork(nullptr, nullptr, [] {
    has_forked = true;
    deputy = nullptr;
  });
}

}  // namespace

void on_team(int threads, const std::function<void(int)>& body) {
  if (!has_forked) return lead_team(threads, body);
  if (deputy == nullptr) deputy = new Deputy;
  deputy->lead(threads, body);
}

}  // namespace gemmsmith::cpu

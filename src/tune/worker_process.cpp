#include "tune/worker_process.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "core/files.hpp"
#include "gemmsmith/error.hpp"
#include "io/text.hpp"
#include "measure/roofline.hpp"
#include "measure/timer.hpp"
#include "tune/search.hpp"
#include "tune/serve.hpp"

namespace gemmsmith::tune {
namespace {

/// A driver may take long to start on a busy node.
constexpr double kStartSeconds = 120;
constexpr int kMostCrashes = 16;

/// The process has gone, and the message says how.
class Crash : public Error {
 public:
  using Error::Error;
};

double number_of(std::string_view word) { return to_real(word).value(); }

[[noreturn]] void become_worker(const std::function<void()>& body, int socket, pid_t parent) {
  // The tuner decides what a signal to the whole job means. However it ends, its workers go too.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGTERM, SIG_IGN);
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_files{};
  ::setrlimit(RLIMIT_CORE, &no_core_files);
  if (::getppid() == parent && ::dup2(socket, kWorkerSocket) >= 0 && ::fcntl(kWorkerSocket, F_SETFD, 0) == 0)
    body();
  ::_exit(127);
}

}  // namespace

class WorkerProcess::RemoteArena final : public measure::Arena {
 public:
  RemoteArena(WorkerProcess& worker, const Problem& problem) : worker_(worker), problem_(problem) {
    const io::Message reply = open();
    baseline_ = Solution::parse(reply.at(1));
    for (std::size_t i = 2; i + 1 < reply.size(); i += 2)
      candidates_.push_back({.solution = Solution::parse(reply[i]), .predicted_us = number_of(reply[i + 1])});
    if (!candidates_.empty()) launch_us_ = candidates_.front().predicted_us;
  }

  std::vector<Candidate> candidates() override { return candidates_; }
  Solution baseline() override { return baseline_; }

  std::vector<measure::Timing> time(std::span<const Solution> solutions, int rounds) override {
    try {
      return time_together(solutions, rounds);
    } catch (const Crash&) {
      return time_without_culprits(solutions, rounds);
    }
  }

  measure::Verdict check(const Solution& solution) override {
    // The first crash may be another's doing, such as the kernel's killer of large processes.
    for (bool last_try = false;; last_try = true) {
      try {
        const io::Message reply = ask({"check", solution.name()}, 1);
        return {reply.at(1) == "passed", reply.at(2)};
      } catch (const Crash& crash) {
        if (last_try) return {false, crash.what()};
      }
    }
  }

 private:
  io::Message open() { return worker_.ask({"open", to_string(problem_)}, kStartSeconds); }

  io::Message ask(const io::Message& request, double launches) {
    if (worker_.process_ == 0) {
      if (++crashes_ > kMostCrashes) throw Error("the worker process keeps crashing on this problem");
      open();
    }
    // These rates are far below those of any machine and any sound kernel, so only a hang runs out of time.
    return worker_.ask(request, measure::operand_bytes_of(problem_) / 2e7 + 50 * launches * launch_us_ / 1e6);
  }

  std::vector<measure::Timing> time_together(std::span<const Solution> solutions, int rounds) {
    io::Message request{"time", std::to_string(rounds)};
    for (const Solution& solution : solutions) request.push_back(solution.name());
    const io::Message reply = ask(request, static_cast<double>(solutions.size()) * (rounds + 1));
    std::vector<measure::Timing> timings;
    for (std::size_t i = 1; i + 2 < reply.size(); i += 3) {
      std::vector<double> rounds_us;
      for (std::string_view words = reply[i + 2]; !words.empty();)
        rounds_us.push_back(number_of(take_word(words)));
      timings.push_back(reply[i].empty() ? measure::summarize(rounds_us)
                                         : measure::Timing{.error = reply[i]});
      timings.back().crowded = !reply[i + 1].empty();
      launch_us_ = std::max(launch_us_, timings.back().us);
    }
    return timings;
  }

  std::vector<measure::Timing> time_without_culprits(std::span<const Solution> solutions, int rounds) {
    std::vector<measure::Timing> timings(solutions.size());
    std::vector<Solution> innocent;
    for (std::size_t i = 0; i < solutions.size(); ++i) {
      try {
        time_together(solutions.subspan(i, 1), 1);
        innocent.push_back(solutions[i]);
      } catch (const Crash& crash) {
        timings[i].error = crash.what();
      }
    }
    if (innocent.empty()) return timings;
    std::size_t next = 0;
    const std::vector<measure::Timing> measured = time(innocent, rounds);
    for (measure::Timing& timing : timings) {
      if (timing.error.empty()) timing = measured.at(next++);
    }
    return timings;
  }

  WorkerProcess& worker_;
  Problem problem_;
  Solution baseline_;
  std::vector<Candidate> candidates_;
  double launch_us_ = 0;
  int crashes_ = 0;
};

std::function<void()> worker_program(const Device& device, const measure::ArenaOptions& options) {
  std::vector<std::string> arguments{"gemmsmith",    "worker",
                                     "--device",     id_of(device),
                                     "--round-us",   fmt::format("{}", options.round_us),
                                     "--spacers",    options.spacer ? "1" : "0",
                                     "--iters",      std::to_string(options.launches),
                                     "--cold_iters", std::to_string(options.cold_launches)};
  // The arguments are built ahead, since the child of a process with threads should not allocate.
  const auto words = std::make_shared<std::vector<std::string>>(std::move(arguments));
  std::vector<char*> argv;
  for (std::string& word : *words) argv.push_back(word.data());
  argv.push_back(nullptr);
  return [words, argv] { ::execv("/proc/self/exe", argv.data()); };
}

std::unique_ptr<measure::Arena> WorkerProcess::open(const Problem& problem) {
  try {
    return std::make_unique<RemoteArena>(*this, problem);
  } catch (const Crash&) {
    return std::make_unique<RemoteArena>(*this, problem);
  }
}

std::string WorkerProcess::why_busy() { return ask({"busy"}, kStartSeconds).at(1); }

void WorkerProcess::start_process() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw Error("cannot start a worker process: " + last_system_error());
  channel_.emplace(ends[0]);
  const io::Channel workers_end(ends[1]);
  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) throw Error("cannot start a worker process: " + last_system_error());
  if (child == 0) become_worker(options_.body, ends[1], parent);
  process_ = child;
}

std::string WorkerProcess::end_process() {
  if (process_ == 0) return "";
  int status = 0;
  ::kill(process_, SIGKILL);
  while (::waitpid(process_, &status, 0) < 0 && errno == EINTR) {
  }
  process_ = 0;
  channel_.reset();
  return WIFSIGNALED(status) ? ::strsignal(WTERMSIG(status))
                             : fmt::format("exit status {}", WEXITSTATUS(status));
}

io::Message WorkerProcess::ask(const io::Message& request, double extra_seconds) {
  if (process_ == 0) start_process();
  channel_->send(request);
  // Time is counted in steps, so that time for which the tuner itself was suspended does not count.
  constexpr int kStepMilliseconds = 50;
  const double patience = options_.timeout_seconds + extra_seconds;
  for (double waited = 0;; waited += kStepMilliseconds / 1e3) {
    const bool stop = options_.should_stop();
    if (stop || waited > patience) {
      end_process();
      if (stop) throw io::Stopped{};
      throw Crash(fmt::format("hung: no answer within {:.1f} s", patience));
    }
    if (channel_->is_ready(kStepMilliseconds)) break;
  }
  const std::optional<io::Message> reply = channel_->receive();
  if (!reply || reply->at(0) == "broken") {
    const std::string ending = end_process();
    throw Crash("crashed: " + (reply ? reply->at(1) : ending));
  }
  if (reply->at(0) == "error") throw Error(reply->at(1));
  return *reply;
}

}  // namespace gemmsmith::tune

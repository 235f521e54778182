#include "io/child.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <tuple>

#include "core/files.hpp"
#include "core/refuse.hpp"

namespace gemmsmith::io {
namespace {

/// If the program cannot start, writes the cause to `failure`.
[[noreturn]] void become(const std::vector<char*>& arguments, const sigset_t& mask, pid_t parent,
                         int failure) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::sigprocmask(SIG_SETMASK, &mask, nullptr);
  if (::getppid() == parent) ::execvp(arguments.front(), arguments.data());
  const int cause = errno;
  std::ignore = ::write(failure, &cause, sizeof cause);
  ::_exit(127);
}

int wait_for(pid_t child, const sigset_t& signals) {
  while (true) {
    int status = 0;
    const pid_t ended = ::waitpid(child, &status, WNOHANG);
    if (ended < 0) throw Error("cannot wait for the program: " + last_system_error());
    if (ended == child) return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    siginfo_t info{};
    const int signal = ::sigwaitinfo(&signals, &info);
    // The terminal's Ctrl-C has reached the program already.
    const bool is_from_keyboard = info.si_code == SI_KERNEL && signal != SIGHUP;
    if (signal > 0 && signal != SIGCHLD && !is_from_keyboard) ::kill(child, signal);
  }
}

}  // namespace

int run_child(std::vector<std::string> command) {
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  sigset_t signals;
  sigset_t mask;
  ::sigemptyset(&signals);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2})
    ::sigaddset(&signals, signal);
  ::sigprocmask(SIG_BLOCK, &signals, &mask);
  std::signal(SIGCHLD, SIG_DFL);

  std::array<int, 2> failure{};
  const pid_t parent = ::getpid();
  const pid_t child = ::pipe2(failure.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
  if (child < 0) throw Error("cannot start a process: " + last_system_error());
  if (child == 0) become(arguments, mask, parent, failure[1]);
  ::close(failure[1]);
  int cause = 0;
  const bool failed = ::read(failure[0], &cause, sizeof cause) > 0;
  ::close(failure[0]);

  const int status = wait_for(child, signals);
  errno = cause;
  if (failed) refuse("cannot run {}: {}", excerpt(command.front()), last_system_error());
  return status;
}

}  // namespace gemmsmith::io

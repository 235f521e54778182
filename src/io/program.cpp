#include "io/program.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <csignal>
#include <cstring>
#include <utility>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "core/text.hpp"

namespace gemmsmith::io {
namespace {

constexpr std::size_t kMostBytes = std::size_t{256} << 20;
constexpr int kStepMicroseconds = 2000;

/// A file in memory. Unlike a pipe it never blocks its writer.
class Capture {
 public:
  Capture() : descriptor_(::memfd_create("output", MFD_CLOEXEC)) {
    if (descriptor_ < 0) throw Error("cannot capture a program's output: " + last_system_error());
  }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() { ::close(descriptor_); }

  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] std::size_t size() const {
    struct stat status{};
    return ::fstat(descriptor_, &status) == 0 ? status.st_size : 0;
  }
  [[nodiscard]] std::string text() const {
    std::string all(std::min(size(), kMostBytes), '\0');
    all.resize(std::max<ssize_t>(0, ::pread(descriptor_, all.data(), all.size(), 0)));
    return all;
  }

 private:
  int descriptor_;
};

std::vector<std::string> environment_of(const Program& program) {
  std::vector<std::string> settings;
  for (char** setting = environ; *setting != nullptr; ++setting) {
    std::string_view text = *setting;
    if (!program.environment.contains(std::string(take_until(text, '=')))) settings.emplace_back(*setting);
  }
  for (const auto& [name, value] : program.environment) {
    if (value) settings.push_back(name + '=' + *value);
  }
  return settings;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

/// The child leads a process group, and dies with this thread.
pid_t start(const Program& program, const Capture& output, const Capture& errors) {
  std::vector<std::string> words = program.words;
  std::vector<std::string> settings = environment_of(program);
  const std::vector<char*> argv = pointers_to(words);
  const std::vector<char*> envp = pointers_to(settings);
  const pid_t parent = ::getpid();
  const pid_t child = ::fork();
  if (child < 0) throw Error(fmt::format("cannot start {}: {}", words.front(), last_system_error()));
  ::setpgid(child, 0);
  if (child > 0) return child;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_files{};
  ::setrlimit(RLIMIT_CORE, &no_core_files);
  ::dup2(::open("/dev/null", O_RDONLY), STDIN_FILENO);
  ::dup2(output.descriptor(), STDOUT_FILENO);
  ::dup2(errors.descriptor(), STDERR_FILENO);
  // The parent may have died before the child asked to die with it.
  if (::getppid() == parent) ::execve(argv.front(), argv.data(), envp.data());
  ::_exit(127);
}

/// Leaves it to be reaped, so that its id cannot pass to another process yet.
bool has_ended(pid_t child) {
  siginfo_t info{};
  return ::waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

}  // namespace

std::string ProgramResult::cause() const {
  const std::string_view text = strip_blanks(errors);
  if (text.empty()) return failure;
  return (failure.empty() ? "" : failure + ": ") + excerpt(text.substr(text.rfind('\n') + 1));
}

ProgramResult run(const Program& program) {
  const Capture output;
  const Capture errors;
  const pid_t child = start(program, output, errors);
  std::string failure;
  bool stopped = false;
  std::size_t written = 0;
  // Time is counted in steps, so that time for which we were suspended does not count.
  for (double silence = 0; failure.empty() && !stopped && !has_ended(child);
       silence += kStepMicroseconds / 1e6) {
    ::usleep(kStepMicroseconds);
    if (const std::size_t size = output.size(); std::exchange(written, size) != size) silence = 0;
    if (silence > program.patience_seconds)
      failure = fmt::format("hung: no output within {:.1f} s", program.patience_seconds);
    if (written + errors.size() > kMostBytes)
      failure = fmt::format("wrote more than {} MiB", kMostBytes >> 20);
    stopped = program.should_stop();
  }
  ::kill(-child, SIGKILL);
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (stopped) throw Stopped{};
  if (failure.empty() && WIFSIGNALED(status))
    failure = fmt::format("crashed: {}", ::strsignal(WTERMSIG(status)));
  if (failure.empty() && status != 0) failure = fmt::format("exit status {}", WEXITSTATUS(status));
  return {output.text(), errors.text(), failure};
}

std::string shell_quoted(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '/' || c == '.' || c == '_' || c == '-';
  };
  if (std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

std::optional<std::string> find_program(const std::string& name) {
  const auto can_run = [](const std::string& path) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(path, ignored) && ::access(path.c_str(), X_OK) == 0;
  };
  if (name.find('/') != std::string::npos) return can_run(name) ? std::optional(name) : std::nullopt;
  const char* const variable = std::getenv("PATH");
  for (std::string_view folders = variable != nullptr ? variable : ""; !folders.empty();) {
    std::string path = (std::filesystem::path(take_until(folders, ':')) / name).string();
    if (can_run(path)) return path;
  }
  return std::nullopt;
}

}  // namespace gemmsmith::io

#include "intercept/watched_run.hpp"

#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "io/child.hpp"
#include "io/text.hpp"
#include "runtime/environment.hpp"
#include "workload/reading.hpp"

namespace gemmsmith::intercept {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kProcessId = "%i";

void prepend(const char* variable, const std::string& entry) {
  const char* const old = std::getenv(variable);
  ::setenv(variable, (old != nullptr && *old != '\0' ? entry + ':' + old : entry).c_str(), 1);
}

/// LD_PRELOAD is split at blanks and colons, and the search path at colons and semicolons.
void preload(const fs::path& library) {
  const std::string path = library.string();
  if (path.find_first_of(" :") == std::string::npos) return prepend("LD_PRELOAD", path);
  if (path.find_first_of(":;") != std::string::npos)
    throw Error(path + " cannot be preloaded, since its path holds a colon or a semicolon");
  prepend("LD_LIBRARY_PATH", library.parent_path().string());
  prepend("LD_PRELOAD", library.filename().string());
}

bool is_per_process(const fs::path& log) { return log.string().find(kProcessId) != std::string::npos; }

/// The files that processes have written under this name.
std::vector<fs::path> files_of(const fs::path& log) {
  if (!is_per_process(log)) return fs::is_regular_file(log) ? std::vector{log} : std::vector<fs::path>{};
  const std::string name = log.filename().string();
  const std::string start = name.substr(0, name.find(kProcessId));
  const std::string end = name.substr(name.rfind(kProcessId) + kProcessId.size());
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(log.parent_path(), ignored)) {
    const std::string other = entry.path().filename().string();
    if (other.starts_with(start) && other.ends_with(end) && entry.is_regular_file(ignored))
      files.push_back(entry.path());
  }
  return files;
}

}  // namespace

void WatchedRun::log_to(const std::string& flag, const std::string& log) {
  if (log.empty()) refuse("{} is empty, but must name a file or a folder", flag);
  // The program may change its working folder.
  log_ = fs::absolute(log);
  if (is_per_process(log_.parent_path())) refuse("{} is {}, but only the file's name may hold %i", flag, log);
  std::error_code error;
  if (log.ends_with('/') || fs::is_directory(log_, error)) {
    if (fs::create_directories(log_, error); error) refuse("{}: {}: {}", flag, log, error.message());
    log_ /= "calls-%i.log";
  }
  check_destination(flag, log_);
  if (::access((fs::exists(log_) ? log_ : log_.parent_path()).c_str(), W_OK) != 0)
    refuse("{}: {} cannot be written: {}", flag, log, last_system_error());
  if (holds_data(log_)) {
    const std::string start = peek_file(log_);
    if (!contains(start, "gemmsmith call log") && !contains(start, "hipblaslt-bench"))
      refuse("{} is {}, which is no log of calls and would be added to", flag, log);
  }
  bytes_before_ = logged_bytes();
  if (bytes_before_ != 0) fmt::print(stderr, "gemmsmith: {} is not empty, and is added to\n", log);
  ::setenv("GEMMSMITH_LOG", log_.c_str(), 1);

  // hipBLASLt truncates its log, so each process of each run gets a file of its own.
  std::string stem = log_.filename().string();
  std::erase(stem, '%');
  hipblaslt_log_ = log_.parent_path() / fmt::format("{}.hipblaslt-{}-%i", stem, ::getpid());
  ::setenv("HIPBLASLT_LOG_FILE", hipblaslt_log_.c_str(), 1);
  ::setenv("HIPBLASLT_LOG_MASK", "32", 1);
  ::unsetenv("HIPBLASLT_LOG_LEVEL");
}

int WatchedRun::run(const std::vector<std::string>& command, const fs::path& library) {
  preload(library);
  ::setenv(Tally::kVariable, tally_.path().c_str(), 1);
  const int status = io::run_child(command);
  if (!log_.empty()) {
    gather_hipblaslt_logs();
    note_unlogged_calls();
  }
  return status;
}

std::uintmax_t WatchedRun::logged_bytes() const {
  std::uintmax_t bytes = 0;
  for (const fs::path& file : files_of(log_)) bytes += fs::file_size(file);
  return bytes;
}

/// A speedup on this log must say how many calls it leaves out.
void WatchedRun::note_unlogged_calls() const {
  const std::int64_t calls = tally_[Count::unsupported];
  const std::vector<fs::path> files = files_of(log_);
  if (calls == 0 || files.empty()) return;
  if (!(std::ofstream(files.front(), std::ios::app) << workload::kUnloggedCalls << calls << '\n').flush())
    throw Error(fmt::format("cannot add to {}", files.front().string()));
}

/// Moves hipBLASLt's logs to where the log was asked for.
void WatchedRun::gather_hipblaslt_logs() const {
  for (const fs::path& part : files_of(hipblaslt_log_)) {
    const std::string process = part.string().substr(part.string().rfind('-') + 1);
    const std::string whole = environment::log_of_process(log_.string(), process);
    std::ifstream from = open_input(part);
    std::ofstream to(whole, std::ios::app);
    // A process that was killed may have left half a line, which the next must not continue.
    for (std::string line; std::getline(from, line) && !from.eof();) to << line << '\n';
    if (from.bad() || !to.flush()) throw Error(fmt::format("cannot add {} to {}", part.string(), whole));
    fs::remove(part);
  }
}

}  // namespace gemmsmith::intercept

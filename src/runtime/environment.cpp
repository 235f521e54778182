#include "runtime/environment.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "core/text.hpp"
#include "core/variables.hpp"
#include "runtime/call_record.hpp"

namespace gemmsmith::environment {
namespace {

Table load_tables(std::string_view list) {
  std::vector<std::string_view> paths;
  while (!list.empty()) {
    const std::string_view path = take_until(list, ':');
    if (!path.empty() && path != "none") paths.insert(paths.begin(), path);
  }
  Table all;
  try {
    for (const std::string_view path : paths) {
      Table next = Table::load(path);
      if (all.empty()) {
        all = std::move(next);
      } else {
        for (TableRow& row : next.rows()) all.add(std::move(row));
      }
    }
  } catch (const InputError& error) {
    refuse("GEMMSMITH_TABLE: {}", error.what());
  }
  return all;
}

class LogFile {
 public:
  explicit LogFile(std::string_view pattern) : pattern_(pattern) {
    if (!open()) throw Error(failure());
  }

  /// A full disk must not stop the program that is being watched, so a failure ends the log with a warning.
  void append(std::string_view lines) {
    const std::scoped_lock lock(mutex_);
    if (failed_) return;
    // A forked child gets a file of its own.
    failed_ = (process_ != ::getpid() && !open()) || !write_all(descriptor_, lines);
    if (failed_) fmt::print(stderr, "gemmsmith: {}; further calls are not logged\n", failure());
  }

 private:
  bool open() {
    if (descriptor_ >= 0) ::close(descriptor_);
    process_ = ::getpid();
    path_ = log_of_process(pattern_, std::to_string(process_));
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    return descriptor_ >= 0 && write_all(descriptor_, call_log_header() + '\n');
  }

  [[nodiscard]] std::string failure() const {
    return fmt::format("GEMMSMITH_LOG: {}: cannot be written: {}", path_, last_system_error());
  }

  std::mutex mutex_;
  std::string pattern_;
  std::string path_;
  pid_t process_ = 0;
  int descriptor_ = -1;
  bool failed_ = false;
};

/// Null when no log is asked for. Never destroyed, since other threads may launch while the process exits.
LogFile* log_file() {
  static LogFile* const file = [] {
    const std::string_view pattern = variable("GEMMSMITH_LOG");
    return pattern.empty() ? nullptr : new LogFile(pattern);
  }();
  return file;
}

}  // namespace

const Table& table() {
  static const Table* const loaded = new Table(load_tables(variable("GEMMSMITH_TABLE")));
  return *loaded;
}

bool shipped_tables() {
  static const bool on = fmt::format(":{}:", variable("GEMMSMITH_TABLE")).find(":none:") == std::string::npos;
  return on;
}

bool vendor() {
  static const bool on = switch_variable("GEMMSMITH_VENDOR", true);
  return on;
}

bool prefetch() {
  static const bool on = switch_variable("GEMMSMITH_PREFETCH", true);
  return on;
}

bool verbose() {
  static const bool on = switch_variable("GEMMSMITH_VERBOSE", false);
  return on;
}

bool logging() { return log_file() != nullptr; }

std::string log_of_process(std::string pattern, const std::string& process) {
  for (std::size_t at = pattern.find("%i"); at != std::string::npos;
       at = pattern.find("%i", at + process.size()))
    pattern.replace(at, 2, process);
  return pattern;
}

void log(std::string_view lines) {
  if (LogFile* const file = log_file()) file->append(lines);
}

}  // namespace gemmsmith::environment

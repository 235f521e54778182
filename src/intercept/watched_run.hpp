// What `capture` and `run` share: a program under the preload library, with its log and its counts.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/tally.hpp"

namespace gemmsmith::intercept {

class WatchedRun {
 public:
  /// `log` is a file that all processes append to, a name in which `%i` is the process id, or a folder for a
  /// file each. Throws InputError, naming the flag, if it cannot be written.
  void log_to(const std::string& flag, const std::string& log);
  /// Runs the program with `library` preloaded, and returns its exit status.
  int run(const std::vector<std::string>& command, const std::filesystem::path& library);

  [[nodiscard]] const Tally& tally() const { return tally_; }
  /// Whether the program has added to the log, which hipBLASLt and gemmsmith's own API do too.
  [[nodiscard]] bool has_logged() const { return logged_bytes() > bytes_before_; }

 private:
  [[nodiscard]] std::uintmax_t logged_bytes() const;
  void gather_hipblaslt_logs() const;
  void note_unlogged_calls() const;

  Tally tally_;
  std::filesystem::path log_;
  std::filesystem::path hipblaslt_log_;
  std::uintmax_t bytes_before_ = 0;
};

}  // namespace gemmsmith::intercept

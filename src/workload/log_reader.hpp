// Reads logs of calls. They are told apart line by line, since several libraries may write to one stream.
#pragma once

#include <deque>
#include <string>
#include <string_view>

#include "workload/line_cache.hpp"
#include "workload/log_line.hpp"
#include "workload/scan.hpp"

namespace gemmsmith::workload {

class LogReader {
 public:
  explicit LogReader(Scan& scan) : scan_(scan) {}

  /// Returns whether the current line holds a call.
  bool take_line();
  /// Takes a line that no reader has claimed. It is a log's heading, a comment or other output.
  void take_other(std::string_view text);
  /// Adds the calls that were only counted so far to the workload. It must follow the last line.
  void empty_cache();

 private:
  Outcome interpret(const LogLine& log);
  void take_whole_line(const LogLine& log);
  void take_last_line(const LogLine& log);

  Scan& scan_;
  LineCache cache_;
  std::deque<Outcome> outcomes_;  ///< There is one for each text in the cache.
  std::string latest_call_;
};

}  // namespace gemmsmith::workload

// Running other people's programs, which may crash, hang or print without end.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace gemmsmith::tune {

struct Program {
  std::vector<std::string> words;  ///< Its path, then its arguments.
  /// Changes to our own environment. A variable without a value is removed.
  std::map<std::string, std::optional<std::string>> environment = {};
  /// It counts as hung once it has written nothing to standard output for this long.
  double patience_seconds = 60;
  std::function<bool()> should_stop = [] { return false; };
};

struct Ending {
  std::string output;
  std::string errors;
  std::string failure;  ///< Empty after exit status 0.

  /// `failure` and the last line of `errors`.
  [[nodiscard]] std::string cause() const;
};

/// Ends whatever the program has started too. Throws Stopped if `should_stop` says so.
Ending run(const Program& program);

/// A path as it is, or a name on PATH. Nothing unless that is a file which can be run.
std::optional<std::string> find_program(const std::string& name);

}  // namespace gemmsmith::tune

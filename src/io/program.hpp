// Running other people's programs, which may crash, hang or print without end.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace gemmsmith::io {

/// A call that waits for another process throws this once its `should_stop` returns true.
struct Stopped {};

struct Program {
  std::vector<std::string> words;  ///< The path comes first, and then the arguments.
  /// Changes to our own environment. A variable without a value is removed.
  std::map<std::string, std::optional<std::string>> environment = {};
  /// It counts as hung once it has written nothing to standard output for this long.
  double patience_seconds = 60;
  std::function<bool()> should_stop = [] { return false; };
};

struct ProgramResult {
  std::string output;
  std::string errors;
  std::string failure;  ///< It is empty after exit status 0.

  /// Joins `failure` and the last line of `errors`.
  [[nodiscard]] std::string cause() const;
};

/// Ends whatever the program has started too. Throws Stopped if `should_stop` says so.
ProgramResult run(const Program& program);

/// Quotes the text, where needed, so that a shell reads it as one word.
std::string shell_quoted(const std::string& word);

/// Takes a path as it is, or looks a name up on PATH. Returns nothing unless that is a file which can be run.
std::optional<std::string> find_program(const std::string& name);

}  // namespace gemmsmith::io

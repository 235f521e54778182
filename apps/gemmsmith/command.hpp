#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace gemmsmith::cli {

enum class Exit : std::uint8_t { done = 0, failed = 1, bad_input = 2 };

/// One flag or positional argument. Commands describe theirs as data, so that only one file has to compile
/// the parser.
struct Option {
  /// A `bool` is a switch, a list takes every value given, and the rest take one value.
  using Target = std::variant<bool*, std::int64_t*, std::optional<std::int64_t>*, double*,
                              std::optional<double>*, std::string*, std::vector<std::string>*>;

  std::string names;  ///< "-o,--output", or a bare word for a positional argument.
  Target target;
  std::string help;
  bool required = false;
};

using Options = std::vector<Option>;

inline Options operator+(Options left, const Options& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

inline Option json_option(bool& json) { return {"--json", &json, "Print the results as JSON"}; }

inline Option device_option(std::string& device) {
  return {"--device", &device, "auto (a GPU if there is one), cpu, cuda[:I] or hip[:I]"};
}

/// Results go to standard output, progress and warnings to standard error. An InputError that leaves `run`
/// gives exit status 2, and any other exception 1.
class Command {
 public:
  virtual ~Command() = default;
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual std::string summary() const = 0;
  /// Where the words after `--` go, unread, if the command runs a program.
  virtual std::vector<std::string>* program() { return nullptr; }
  /// The targets are members of the command, and are filled before `run`.
  virtual Options options() = 0;
  virtual Exit run() = 0;
};

std::unique_ptr<Command> capture_command();
std::unique_ptr<Command> shapes_command();
std::unique_ptr<Command> tune_command();
std::unique_ptr<Command> analyze_command();
std::unique_ptr<Command> run_command();
std::unique_ptr<Command> verify_command();
std::unique_ptr<Command> merge_command();
std::unique_ptr<Command> export_command();
std::unique_ptr<Command> worker_command();
std::unique_ptr<Command> explain_command();
std::unique_ptr<Command> bench_command();
std::unique_ptr<Command> calibrate_command();
std::unique_ptr<Command> devices_command();

}  // namespace gemmsmith::cli

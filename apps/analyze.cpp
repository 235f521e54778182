#include <fmt/core.h>

#include "command.hpp"
#include "tune/folder.hpp"

namespace gemmsmith::cli {
namespace {

class Analyze final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "analyze"; }
  [[nodiscard]] std::string summary() const override {
    return "Show a tuning run's speedups, where the time goes, and the distance from the roofline";
  }
  Options options() override {
    return {{"DIR", &folder_, "The folder that tune wrote", true}, json_option(json_)};
  }

  Exit run() override {
    const tune::Analysis analysis = tune::Folder(folder_).analyze();
    for (const std::string& warning : analysis.warnings)
      fmt::print(stderr, "gemmsmith: warning: {}\n", warning);
    fmt::print("{}", json_ ? to_json(analysis) : to_text(analysis));
    return Exit::done;
  }

 private:
  std::string folder_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> analyze_command() { return std::make_unique<Analyze>(); }

}  // namespace gemmsmith::cli

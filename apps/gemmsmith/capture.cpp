#include <fmt/core.h>

#include "command.hpp"
#include "intercept/watched_run.hpp"
#include "preload_library.hpp"

namespace gemmsmith::cli {
namespace {

class Capture final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "capture"; }
  [[nodiscard]] std::string summary() const override {
    return "Run an unmodified program and record its products";
  }
  Options options() override {
    return {{"-o,--output", &log_,
             "The log: a file, a name in which %i is the process id, or a folder/ for a file a process"}};
  }
  std::vector<std::string>* program() override { return &command_; }

  Exit run() override {
    intercept::WatchedRun watched;
    watched.log_to("--output", log_);
    const auto status = static_cast<Exit>(watched.run(command_, find_preload_library()));
    const Tally& tally = watched.tally();
    if (tally.calls() > 0) fmt::print(stderr, "gemmsmith: {}\n", tally.calls_text());
    const std::int64_t left_out = tally[Count::unsupported];
    if (left_out > 0) fmt::print(stderr, "gemmsmith: left out {} that only the vendor can run\n", left_out);
    if (tally.calls() > left_out || watched.has_logged()) {
      fmt::print(stderr, "gemmsmith: the products are in {}, for `gemmsmith tune`\n", log_);
    } else {
      fmt::print(
          stderr,
          "gemmsmith: no product was recorded. Only calls of a dynamically linked cuBLAS or cuBLASLt, of "
          "hipBLASLt and of gemmsmith are seen\n");
    }
    return status;
  }

 private:
  std::string log_ = "gemmsmith-calls/";
  std::vector<std::string> command_;
};

}  // namespace

std::unique_ptr<Command> capture_command() { return std::make_unique<Capture>(); }

}  // namespace gemmsmith::cli

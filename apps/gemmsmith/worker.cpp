#include <cstdlib>

#include "command.hpp"
#include "tune/serve.hpp"

namespace gemmsmith::cli {
namespace {

/// What `tune` starts for each device. It has no summary, and so no place in the help.
class WorkerCommand final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "worker"; }
  [[nodiscard]] std::string summary() const override { return ""; }
  Options options() override {
    return {device_option(device_),
            {"--round-us", &arena_.round_us, "See tune"},
            {"--spacers", &spacers_, "1 for tune's --spaced"},
            {"--iters", &arena_.launches, "See tune"},
            {"--cold_iters", &arena_.cold_launches, "See tune"}};
  }

  Exit run() override {
    // That log may well be the tuner's input.
    ::unsetenv("GEMMSMITH_LOG");
    arena_.spacer = spacers_ != 0;
    tune::serve(*tune::open_worker(find_device(device_), arena_));
    return Exit::done;
  }

 private:
  std::string device_ = "auto";
  std::int64_t spacers_ = 0;
  measure::ArenaOptions arena_;
};

}  // namespace

std::unique_ptr<Command> worker_command() { return std::make_unique<WorkerCommand>(); }

}  // namespace gemmsmith::cli

#include <fmt/core.h>

#include "input_flags.hpp"
#include "tune/coverage.hpp"

namespace gemmsmith::cli {
namespace {

class Verify final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "verify"; }
  [[nodiscard]] std::string summary() const override {
    return "Show which logged calls ran a table's solution, and why the others did not";
  }
  Options options() override {
    return {{"LOG", &logs_, "Call logs that GEMMSMITH_LOG recorded, or folders of them", true},
            {"--table", &table_, "The table that the program was to use", true},
            json_option(json_)};
  }

  Exit run() override {
    const Table table = Table::load(table_);
    const formats::Workload log = read_and_warn(logs_).workload;
    const tune::Coverage coverage(table, log);
    if (json_) {
      fmt::print("{}", formats::to_json({{"calls", log.calls()},
                                         {"applied", coverage.applied},
                                         {"missed", coverage.missed},
                                         {"untuned", coverage.untuned}},
                                        {{"problems", coverage.problems}}));
    } else {
      fmt::print("{}\n{} of {} calls ran the tuned solution; {} missed their row, and {} have none.\n",
                 formats::to_text(coverage.problems, {"m", "n", "k", "dtype", "count", "applied", "row_m",
                                                      "solution", "reason"}),
                 coverage.applied, log.calls(), coverage.missed, coverage.untuned);
    }
    return coverage.applied > 0 && coverage.missed == 0 ? Exit::done : Exit::failed;
  }

 private:
  std::vector<std::string> logs_;
  std::string table_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> verify_command() { return std::make_unique<Verify>(); }

}  // namespace gemmsmith::cli

#include <fmt/core.h>

#include "compat/hipblaslt/coverage.hpp"
#include "compat/hipblaslt/override_file.hpp"
#include "input_flags.hpp"
#include "report/coverage.hpp"
#include "tune/folder.hpp"

namespace gemmsmith::cli {
namespace {

class Verify final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "verify"; }
  [[nodiscard]] std::string summary() const override {
    return "Show which logged calls ran a table's solution, and why the others did not";
  }
  Options options() override {
    return {{"LOG", &logs_, "Call logs that GEMMSMITH_LOG or hipBLASLt recorded, or folders of them", true},
            {"--table", &table_, "The table, folder or tuning file that the program was to use", true},
            json_option(json_)};
  }

  Exit run() override {
    const auto tuning_file = hipblaslt::find_tuning_file(table_);
    const workload::Reading reading = read_and_warn(logs_);
    const workload::Workload& log = reading.workload;
    const report::Coverage coverage =
        tuning_file && !reading.formats.contains("gemmsmith call log")
            ? hipblaslt::coverage_of(hipblaslt::TuningFile::load(*tuning_file), log)
            : report::coverage_of(Table::load(tune::table_at(table_)), log);
    if (json_) {
      fmt::print("{}", io::to_json({{"calls", log.calls()},
                                    {"applied", coverage.applied},
                                    {"missed", coverage.missed},
                                    {"untuned", coverage.untuned}},
                                   {{"problems", coverage.problems}}));
    } else {
      fmt::print("{}\n{} of {} calls ran the tuned solution; {} missed their row, and {} have none.\n",
                 io::to_text(coverage.problems, {"m", "n", "k", "dtype", "count", "applied", "row_m",
                                                 "solution", "reason", "details"}),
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

#include "compat/aiter/summary.hpp"
#include "compat/quicktune/result_csv.hpp"
#include "core/files.hpp"
#include "core/refuse.hpp"
#include "input_flags.hpp"
#include "io/csv.hpp"
#include "report/trace_comparison.hpp"
#include "runtime/prediction.hpp"
#include "tune/folder.hpp"
#include "workload/tracelens_sheet.hpp"

namespace gemmsmith::cli {
namespace {

class Analyze final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "analyze"; }
  [[nodiscard]] std::string summary() const override {
    return "Show a tuning run's speedups, where the time goes, and the distance from the roofline";
  }
  Options options() override {
    return {
        {"DIR", &folder_,
         "The folder that tune wrote, a CSV that aiter's tuner wrote, or a PyTorch trace or TraceLens sheet"},
        {"--input_csv", &input_csv_, "In place of DIR: a tuning_result.csv, ours or QuickTune's"},
        {"--input_log,--workload", &input_log_, "The workload whose calls weigh a CSV's rows"},
        {"--output_csv", &output_csv_, "Where to write QuickTune's analysis of --input_csv"},
        {"--baseline", &baseline_, "For aiter's CSV: an earlier one to compare with"},
        {"--device", &device_, "For aiter's CSV or a trace: the card's profile, such as mi300x"},
        json_option(json_)};
  }

  Exit run() override {
    if (folder_.empty() == input_csv_.empty()) refuse("either DIR or --input_csv is required (see --help)");
    if (!output_csv_.empty() && input_csv_.empty()) refuse("--output_csv applies to --input_csv");
    std::error_code ignored;
    const bool is_folder = std::filesystem::is_directory(folder_, ignored);
    const bool is_aiters =
        !is_folder && io::is_csv_name(folder_) && !workload::TraceLensSheet::is_at(folder_);
    const bool is_trace =
        !is_folder && !is_aiters && (folder_ == "-" || std::filesystem::exists(folder_, ignored));
    if (!is_aiters && !baseline_.empty()) refuse("--baseline applies to aiter's CSV");
    if (!is_aiters && !is_trace && !device_.empty()) refuse("--device applies to aiter's CSV and to a trace");
    if (is_trace) {
      analyze_trace();
    } else if (is_aiters) {
      analyze_aiter();
    } else if (!input_csv_.empty()) {
      analyze_quicktune();
    } else {
      analyze_folder();
    }
    return Exit::done;
  }

 private:
  void analyze_folder() const {
    if (!input_log_.empty()) refuse("--input_log applies to a CSV; a folder has its own counts");
    const report::Analysis analysis = tune::Folder(folder_).analyze();
    for (const std::string& warning : analysis.warnings)
      fmt::print(stderr, "gemmsmith: warning: {}\n", warning);
    fmt::print("{}", json_ ? to_json(analysis) : to_text(analysis));
  }

  void analyze_trace() const {
    if (!input_log_.empty()) refuse("--input_log applies to a CSV; a trace has its own counts");
    const workload::Reading reading = read_and_warn({folder_});
    if (!reading.trace)
      refuse("{}: has no measured times; analyze takes a trace, or the folder that tune wrote", folder_);
    const report::Forecast forecast(
        reading, device_.empty() ? profile_named(reading.trace->device) : find_target(device_).profile);
    fmt::print("{}", json_ ? to_json(forecast) : to_text(forecast));
  }

  void analyze_quicktune() const {
    if (input_log_.empty()) refuse("--input_csv needs --input_log");
    const workload::Reading log = read_and_warn({input_log_}, {.takes_only_blas = true});
    const quicktune::Analysis analysis(log.workload, input_csv_, log.left_out());
    if (!output_csv_.empty()) {
      check_destination("--output_csv", output_csv_, {input_log_, input_csv_});
      write_for_other_tool(output_csv_, analysis.csv(), "analysis");
    }
    fmt::print("{}", json_ ? to_json(analysis) : to_text(analysis));
  }

  void analyze_aiter() const {
    const aiter::Tables tuned(folder_);
    const auto baseline = baseline_.empty() ? std::nullopt : std::optional(aiter::Tables(baseline_));
    const workload::ReadOptions options{.assumed = tuned.precision().value_or(Precision::bf16)};
    const auto reading =
        input_log_.empty() ? std::nullopt : std::optional(read_and_warn({input_log_}, options));
    const aiter::Analysis analysis(tuned, baseline ? &*baseline : nullptr,
                                   reading ? &reading->workload : nullptr,
                                   device_.empty() ? Device{} : find_target(device_).profile.device);
    if (const std::size_t faults = tuned.faults().size(); faults > 0)
      fmt::print(stderr, "gemmsmith: warning: the table has {} faults, which explain --table lists\n",
                 faults);
    const workload::LeftOut unread = reading ? reading->left_out() : workload::LeftOut{};
    fmt::print("{}", json_ ? aiter::analysis_json(analysis, unread)
                           : aiter::analysis_text(analysis, unread, baseline.has_value()));
  }

  std::string baseline_, device_, folder_, input_csv_, input_log_, output_csv_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> analyze_command() { return std::make_unique<Analyze>(); }

}  // namespace gemmsmith::cli

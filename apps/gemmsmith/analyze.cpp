#include "core/files.hpp"
#include "core/refuse.hpp"
#include "formats/csv.hpp"
#include "formats/hipblaslt/quicktune_csv.hpp"
#include "formats/problem_cells.hpp"
#include "input_flags.hpp"
#include "runtime/prediction.hpp"
#include "tune/folder.hpp"
#include "tune/rocm/aiter_tables.hpp"

namespace gemmsmith::cli {
namespace {

using formats::Cell;

formats::Sheet sheet_of(const formats::hipblaslt::QuickTuneAnalysis& analysis) {
  formats::Sheet sheet;
  for (const auto& result : analysis.results) {
    const auto if_ok = [&](double number) { return result.ok() ? Cell(number) : Cell(); };
    const char* const failure = result.is_matched ? "failed" : "no match";
    sheet.push_back(formats::joined(formats::problem_cells(result.call.problem()),
                                    {{"count", result.count},
                                     {"baseline_us", if_ok(result.baseline.us)},
                                     {"tuned_us", if_ok(result.tuned.us)},
                                     {"speedup", if_ok(result.baseline.us / result.tuned.us)},
                                     {"share", if_ok(result.total_us(result.tuned) / analysis.tuned_us)},
                                     {"solution", result.tuned.index},
                                     {"status", result.ok() ? "ok" : failure}}));
  }
  return sheet;
}

class Analyze final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "analyze"; }
  [[nodiscard]] std::string summary() const override {
    return "Show a tuning run's speedups, where the time goes, and the distance from the roofline";
  }
  Options options() override {
    return {{"DIR", &folder_, "The folder that tune wrote, or a CSV that aiter's tuner wrote"},
            {"--input_csv", &input_csv_, "In place of DIR: a tuning_result.csv, ours or QuickTune's"},
            {"--input_log,--workload", &input_log_, "The workload whose calls weigh a CSV's rows"},
            {"--output_csv", &output_csv_, "Where to write QuickTune's analysis of --input_csv"},
            {"--baseline", &baseline_, "For aiter's CSV: an earlier one to compare with"},
            {"--device", &device_, "For aiter's CSV: the card's profile, such as mi300x"},
            json_option(json_)};
  }

  Exit run() override {
    if (folder_.empty() == input_csv_.empty()) refuse("either DIR or --input_csv is required (see --help)");
    if (!output_csv_.empty() && input_csv_.empty()) refuse("--output_csv applies to --input_csv");
    const bool is_aiters = formats::is_csv_name(folder_) && !std::filesystem::is_directory(folder_);
    if (!is_aiters && (!baseline_.empty() || !device_.empty()))
      refuse("--baseline and --device apply to aiter's CSV");
    if (is_aiters) {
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
    const tune::Analysis analysis = tune::Folder(folder_).analyze();
    for (const std::string& warning : analysis.warnings)
      fmt::print(stderr, "gemmsmith: warning: {}\n", warning);
    fmt::print("{}", json_ ? to_json(analysis) : to_text(analysis));
  }

  void analyze_quicktune() const {
    if (input_log_.empty()) refuse("--input_csv needs --input_log");
    const formats::Reading log = read_and_warn({input_log_});
    const formats::hipblaslt::QuickTuneAnalysis analysis(log.workload, input_csv_, log.left_out());
    if (!output_csv_.empty()) {
      check_destination("--output_csv", output_csv_, {input_log_, input_csv_});
      write_for_other_tool(output_csv_, analysis.csv(), "analysis");
    }
    const double speedup = analysis.tuned_us > 0 ? analysis.baseline_us / analysis.tuned_us : 0;
    if (json_) {
      fmt::print("{}", formats::to_json(
                           {{"speedup", speedup > 0 ? Cell(speedup) : Cell()},
                            {"measured_calls", analysis.covered_calls}},
                           {{"problems", sheet_of(analysis)}, {"left_out", analysis.left_out.sheet()}}));
      return;
    }
    fmt::print("{}\nGemm Speedup: {}\nTotal baseline time: {:.3f} us, Total tuned time: {:.3f} us\n{}",
               formats::to_text(sheet_of(analysis), {"m", "n", "k", "dtype", "count", "baseline_us",
                                                     "tuned_us", "speedup", "share", "status", "solution"}),
               speedup > 0 ? fmt::format("{:.2f}x", speedup) : "N/A", analysis.baseline_us, analysis.tuned_us,
               analysis.left_out.remark(analysis.covered_calls));
  }

  void analyze_aiter() const {
    const tune::AiterTables tuned(folder_);
    const auto baseline = baseline_.empty() ? std::nullopt : std::optional(tune::AiterTables(baseline_));
    const formats::ReadOptions options{.assumed = tuned.precision().value_or(Precision::bf16)};
    const auto reading =
        input_log_.empty() ? std::nullopt : std::optional(read_and_warn({input_log_}, options));
    const tune::AiterAnalysis analysis(tuned, baseline ? &*baseline : nullptr,
                                       reading ? &reading->workload : nullptr,
                                       device_.empty() ? Device{} : find_target(device_).profile.device);
    formats::LeftOut left_out = reading ? reading->left_out() : formats::LeftOut{};
    for (const auto& [reason, calls] : analysis.left_out.by_reason) left_out.add(reason, calls);
    if (const std::size_t faults = tuned.faults().size(); faults > 0)
      fmt::print(stderr, "gemmsmith: warning: the table has {} faults, which explain --table lists\n",
                 faults);
    if (json_) {
      fmt::print("{}", formats::to_json({{"speedup", analysis.speedup ? Cell(*analysis.speedup) : Cell()},
                                         {"calls", analysis.calls},
                                         {"covered", analysis.covered_calls}},
                                        {{"problems", analysis.problems}, {"left_out", left_out.sheet()}}));
      return;
    }
    fmt::print("{}\n{} of {} calls have a row. The times are aiter's own, at row_m.{}\n{}",
               formats::to_text(analysis.problems,
                                {"m", "n", "k", "dtype", "gpu", "count", "row_m", "baseline_us", "tuned_us",
                                 "speedup", "tflops", "of_roofline", "status", "solution"}),
               analysis.covered_calls, analysis.calls,
               analysis.speedup ? fmt::format(" Speedup {:.3f}x, weighted by calls.", *analysis.speedup) : "",
               left_out.remark(baseline ? analysis.compared_calls : analysis.calls));
  }

  std::string baseline_, device_, folder_, input_csv_, input_log_, output_csv_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> analyze_command() { return std::make_unique<Analyze>(); }

}  // namespace gemmsmith::cli

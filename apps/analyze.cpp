#include "core/files.hpp"
#include "core/refuse.hpp"
#include "formats/hipblaslt/quicktune_csv.hpp"
#include "formats/problem_cells.hpp"
#include "input_flags.hpp"
#include "tune/folder.hpp"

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
    return {{"DIR", &folder_, "The folder that tune wrote"},
            {"--input_csv", &input_csv_, "In place of DIR: a tuning_result.csv, ours or QuickTune's"},
            {"--input_log", &input_log_, "The workload whose calls weigh a CSV's rows"},
            {"--output_csv", &output_csv_, "Where to write QuickTune's analysis of --input_csv"},
            json_option(json_)};
  }

  Exit run() override {
    if (folder_.empty() == input_csv_.empty()) refuse("either DIR or --input_csv is required (see --help)");
    if (!output_csv_.empty() && input_csv_.empty()) refuse("--output_csv applies to --input_csv");
    if (!input_csv_.empty()) {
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
    const formats::hipblaslt::QuickTuneAnalysis analysis(read_and_warn({input_log_}).workload, input_csv_);
    if (!output_csv_.empty()) {
      check_destination("--output_csv", output_csv_, {input_log_, input_csv_});
      write_file(output_csv_, analysis.csv());
    }
    const double speedup = analysis.tuned_us > 0 ? analysis.baseline_us / analysis.tuned_us : 0;
    if (json_) {
      fmt::print("{}", formats::to_json({{"speedup", speedup > 0 ? Cell(speedup) : Cell()}},
                                        {{"problems", sheet_of(analysis)}}));
      return;
    }
    fmt::print("{}\nGemm Speedup: {:.2f}x\nTotal baseline time: {:.3f} us, Total tuned time: {:.3f} us\n",
               formats::to_text(sheet_of(analysis), {"m", "n", "k", "dtype", "count", "baseline_us",
                                                     "tuned_us", "speedup", "share", "status", "solution"}),
               speedup, analysis.baseline_us, analysis.tuned_us);
  }

  std::string folder_, input_csv_, input_log_, output_csv_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> analyze_command() { return std::make_unique<Analyze>(); }

}  // namespace gemmsmith::cli

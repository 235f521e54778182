#include <fmt/core.h>

#include "formats/problem_cells.hpp"
#include "input_flags.hpp"
#include "tune/rocm/quicktune.hpp"

namespace gemmsmith::cli {
namespace {

using formats::Sheet;

formats::LongSheet problems_of(const formats::Workload& workload) {
  return {
      workload.entries().size(), [&workload](std::size_t index) {
        const formats::Workload::Entry& entry = workload.entries()[index];
        return formats::joined(
            formats::problem_cells(entry.problem),
            {{"batch", entry.problem.batch}, {"count", entry.count}, {"problem", to_string(entry.problem)}});
      }};
}

void print_json(const formats::Reading& reading) {
  Sheet skipped;
  for (const formats::Skipped* kind : {&reading.malformed, &reading.foreign}) {
    for (const auto& line : kind->first) skipped.push_back({{"where", line.where}, {"cause", line.cause}});
  }
  Sheet unsupported;
  for (const auto& [reason, listed] : reading.unsupported) {
    unsupported.push_back({{"where", listed.where}, {"reason", reason}, {"calls", listed.calls}});
  }
  formats::print_json({{"calls", reading.workload.calls()}, {"skipped", reading.skipped()}}, "problems",
                      problems_of(reading.workload),
                      {{"first_skipped", skipped}, {"unsupported", unsupported}});
}

class Shapes final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "shapes"; }
  [[nodiscard]] std::string summary() const override {
    return "List a workload's distinct problems, with call counts";
  }
  Options options() override {
    return input_.options_with_input_file() +
           Options{{"--output_path", &output_path_,
                    "The folder for QuickTune's log without duplicates (default .)"},
                   json_option(json_)};
  }

  Exit run() override {
    const bool writes_log = !input_.input_file.empty() || !output_path_.empty();
    const formats::Reading reading = input_.read(writes_log);
    if (writes_log) write_unique_log(reading.workload);
    if (json_) {
      print_json(reading);
    } else {
      const formats::LongSheet problems = problems_of(reading.workload);
      fmt::print("{}\n{} calls of {} distinct problems; m counts the tokens\n",
                 formats::to_text(problems, {"m", "n", "k", "count", "dtype", "details"}),
                 reading.workload.calls(), problems.size);
    }
    return Exit::done;
  }

 private:
  void write_unique_log(const formats::Workload& workload) const {
    const std::string folder = output_path_.empty() ? "." : output_path_;
    std::error_code reported_by_writing;
    std::filesystem::create_directories(folder, reported_by_writing);
    const auto path = tune::write_unique_log(tune::make_jobs(workload), folder, input_.paths().front());
    fmt::print(stderr, "gemmsmith: wrote {}\n", path.string());
  }

  InputFlags input_;
  std::string output_path_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> shapes_command() { return std::make_unique<Shapes>(); }

}  // namespace gemmsmith::cli

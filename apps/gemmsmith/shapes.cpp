#include <fmt/core.h>

#include "compat/quicktune/files.hpp"
#include "input_flags.hpp"
#include "report/shapes.hpp"

namespace gemmsmith::cli {
namespace {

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
    const workload::Reading reading = input_.read(writes_log);
    if (writes_log) write_unique_log(reading.workload);
    json_ ? report::print_shapes_json(reading) : report::print_shapes_text(reading);
    return Exit::done;
  }

 private:
  void write_unique_log(const workload::Workload& workload) const {
    const std::string folder = output_path_.empty() ? "." : output_path_;
    std::error_code reported_by_writing;
    std::filesystem::create_directories(folder, reported_by_writing);
    const auto path =
        quicktune::write_unique_log(workload::make_jobs(workload), folder, input_.paths().front());
    fmt::print(stderr, "gemmsmith: wrote {}\n", path.string());
  }

  InputFlags input_;
  std::string output_path_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> shapes_command() { return std::make_unique<Shapes>(); }

}  // namespace gemmsmith::cli

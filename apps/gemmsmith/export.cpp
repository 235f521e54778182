#include <algorithm>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "formats/csv.hpp"
#include "formats/tunableop_results.hpp"
#include "input_flags.hpp"
#include "runtime/prediction.hpp"
#include "tune/rocm/aiter_prediction.hpp"
#include "tune/rocm/aiter_tables.hpp"
#include "tune/rocm/quicktune.hpp"

namespace gemmsmith::cli {
namespace {

namespace fs = std::filesystem;
namespace aiter = formats::aiter;

void say(const std::string& line) { fmt::print(stderr, "gemmsmith: {}\n", line); }

class Export final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "export"; }
  [[nodiscard]] std::string summary() const override {
    return "Write files that aiter or PyTorch's TunableOp load";
  }

  Options options() override {
    Options inputs = input_.options();
    inputs.front().help = "What --format takes; a workload is what tune takes";
    return inputs +
           Options{{"--format", &format_,
                    "aiter-json (from a workload, or from aiter's configs), aiter-untuned (from a workload), "
                    "aiter-csv (joins aiter's tuned tables) or tunableop (from a run on hipblaslt)",
                    true},
                   {"-o,--output", &output_, "A file; for aiter-json a folder, and for aiter-untuned either",
                    true},
                   {"--device", &device_, "An AMD card's profile, such as mi300x"},
                   {"--layout", &layout_, "For aiter-json: nested or flat (default: what the folder has)"},
                   {"--table", &table_, "For aiter-untuned: aiter's tables, whose shapes are left out"},
                   {"--validators", &validators_, "For tunableop: any results file that your PyTorch wrote"},
                   json_option(json_)};
  }

  Exit run() override {
    const auto only_for = [&](const std::string& value, std::string_view flag, std::string_view format) {
      if (!value.empty() && format_ != format) refuse("{} applies to --format {}", flag, format);
    };
    only_for(layout_, "--layout", "aiter-json");
    only_for(table_, "--table", "aiter-untuned");
    only_for(validators_, "--validators", "tunableop");
    if (format_ == "aiter-json") {
      export_configs();
    } else if (format_ == "aiter-untuned") {
      export_untuned();
    } else if (format_ == "aiter-csv") {
      export_tuned();
    } else if (format_ == "tunableop") {
      export_tunableop();
    } else {
      refuse("--format is {}, but must be aiter-json, aiter-untuned, aiter-csv or tunableop",
             excerpt(format_));
    }
    fmt::print("{}", json_ ? formats::to_json(summary_, {{"files", files_}})
                           : formats::to_text(files_, {"path", "holds"}));
    return Exit::done;
  }

 private:
  void write(const fs::path& path, const std::string& text, const std::string& holds) {
    std::error_code reported_below;
    if (path != output_) fs::create_directories(path.parent_path(), reported_below);
    std::vector<std::string> inputs = input_.inputs;
    inputs.insert(inputs.end(), {table_, validators_});
    check_destination("the output", path, inputs);
    // A config says in itself whether it may be replaced.
    if (format_ == "aiter-json") {
      write_file(path, text);
    } else {
      write_for_other_tool(path, text, format_);
    }
    files_.push_back({{"path", path.string()}, {"holds", holds}});
  }

  [[nodiscard]] model::Profile profile() const {
    if (device_.empty()) return {};
    const model::Profile found = find_target(device_).profile;
    if (found.device.kind != DeviceKind::hip)
      refuse("--device is {}, but aiter runs on AMD's cards", excerpt(device_));
    return found;
  }

  /// Of our tables and runs only the problems are taken: their kernels mean nothing to aiter.
  [[nodiscard]] formats::Workload workload() const {
    formats::Workload all;
    InputFlags others = input_;
    others.inputs.clear();
    for (const std::string& input : input_.inputs) {
      if (std::error_code ignored; fs::exists(tune::Folder(input).job_list(), ignored)) {
        for (const tune::Finding& each : tune::Folder(input).analyze().findings)
          all.add(each.job.problem, each.job.count);
      } else if (peek_file(input).find("gemmsmith-table") != std::string::npos) {
        for (const TableRow& row : Table::load(input).rows()) {
          const Problem problem = parse_problem(fmt::format("m={} {}", row.m, row.key));
          validate(problem);
          all.add(problem, 1);
        }
      } else {
        others.inputs.push_back(input);
      }
    }
    if (!others.inputs.empty()) all.add(others.read().workload);
    return all;
  }

  [[nodiscard]] std::vector<aiter::Config> predicted_configs(std::optional<aiter::Layout> layout) {
    if (device_.empty())
      refuse("--format aiter-json needs --device with an AMD card's profile, such as mi300x");
    const tune::PredictedConfigs predicted(workload(), profile(), output_, layout);
    if (predicted.configs.empty())
      refuse("the input has no problem that a config can be predicted for on this card");
    if (predicted.foreign > 0)
      say(fmt::format("left out {} problems of other kernel families", predicted.foreign));
    say("these configs are predicted, not measured: time them against aiter's own before you rely on them");
    summary_ = {{"predicted", true}, {"left_out", predicted.foreign}};
    return predicted.configs;
  }

  void export_configs() {
    if (!layout_.empty() && layout_ != "nested" && layout_ != "flat")
      refuse("--layout is {}, but must be nested or flat", excerpt(layout_));
    std::optional<aiter::Layout> layout;
    if (!layout_.empty()) layout = layout_ == "flat" ? aiter::Layout::flat : aiter::Layout::nested;

    std::vector<aiter::Config> configs;
    for (const std::string& input : input_.inputs) {
      if (std::error_code ignored; fs::is_directory(input, ignored)) {
        std::ranges::move(aiter::load_configs(input), std::back_inserter(configs));
      } else if (aiter::ConfigName::of(input)) {
        configs.push_back(aiter::Config::load(input));
      }
    }
    if (!configs.empty() && !device_.empty())
      refuse("--device applies to a workload; aiter's configs name their own GPU");
    if (configs.empty()) configs = predicted_configs(layout);
    for (const aiter::Config& config : configs) {
      const fs::path path = output_ / config.name.in(layout.value_or(config.name.layout)).path();
      if (std::error_code ignored;
          fs::exists(path, ignored) && !tune::is_predicted(aiter::Config::load(path))) {
        say(fmt::format("kept {}, which was not predicted", path.string()));
      } else {
        write(path, config.text(), tune::is_predicted(config) ? "predicted entries" : "aiter's entries");
      }
    }
  }

  void export_untuned() {
    const auto tuned = table_.empty() ? std::nullopt : std::optional(tune::AiterTables(table_));
    if (tuned) input_.assumed = tuned->precision().value_or(input_.assumed);
    const tune::UntunedLists lists(workload(), tuned ? &*tuned : nullptr, profile().device);
    if (lists.files.empty()) refuse("the input has no problem that aiter has a table for");
    if (lists.foreign > 0)
      say(fmt::format("left out {} problems of types that aiter has no table for", lists.foreign));
    if (tuned) say(fmt::format("left out {} problems that the table covers", lists.covered));
    const bool is_file = fs::path(output_).has_extension() && !fs::is_directory(output_);
    if (is_file && lists.files.size() > 1) {
      refuse("the problems belong in several lists, such as {} and {}; give -o a folder",
             lists.files.begin()->first, lists.files.rbegin()->first);
    }
    for (const auto& [name, text] : lists.files) {
      write(is_file ? fs::path(output_) : fs::path(output_) / name, text,
            fmt::format("{} shapes, as {}", std::ranges::count(text, '\n') - 1, name));
    }
    summary_ = {{"shapes", lists.shapes}, {"covered", lists.covered}, {"left_out", lists.foreign}};
  }

  void export_tuned() {
    for (const std::string& input : input_.inputs) {
      if (!formats::is_csv_name(input))
        refuse("{} is none of aiter's tuned CSVs, and no other kernels may go into one", input);
    }
    const aiter::TunedTable table({input_.inputs.begin(), input_.inputs.end()});
    const auto duplicates = std::ranges::count(table.faults(), "duplicate", &aiter::Fault::kind);
    write(output_, table.text(),
          fmt::format("{} rows, without {} slower or faulty duplicates", table.rows().size(), duplicates));
    summary_ = {{"rows", std::ssize(table.rows())}, {"left_out", duplicates}};
  }

  void export_tunableop() {
    const std::optional<fs::path> path = tune::find_tuning_file(input_.inputs.front());
    if (!path || input_.inputs.size() > 1)
      refuse(
          "PyTorch can run only hipBLASLt's winners: give one tuning file, or the folder of tune --device "
          "hipblaslt");
    const auto winners = formats::hipblaslt::TuningFile::load(*path);
    if (winners.rows.empty()) refuse("{} holds no winner", path->string());
    input_.inputs.push_back(path->string());
    if (validators_.empty())
      refuse(
          "--validators is required: PyTorch takes a file only with its own versions, from a results file "
          "that it wrote");
    const formats::TunableOpResults results(winners, formats::read_validators(validators_));
    if (results.left_out > 0)
      say(fmt::format("left out {} winners that TunableOp has no row of their own for", results.left_out));
    write(output_, results.text, fmt::format("{} winners", results.rows));
    summary_ = {{"rows", results.rows}, {"left_out", results.left_out}};
  }

  InputFlags input_;
  std::string format_, output_, device_, layout_, table_, validators_;
  bool json_ = false;
  formats::Record summary_;
  formats::Sheet files_;
};

}  // namespace

std::unique_ptr<Command> export_command() { return std::make_unique<Export>(); }

}  // namespace gemmsmith::cli

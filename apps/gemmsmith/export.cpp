#include "compat/aiter/export.hpp"
#include "compat/hipblaslt/override_file.hpp"
#include "compat/tunableop/results.hpp"
#include "core/refuse.hpp"
#include "input_flags.hpp"
#include "runtime/prediction.hpp"
#include "tune/folder.hpp"

namespace gemmsmith::cli {
namespace {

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
    // A config says in itself whether it may be replaced, so it needs no stamp.
    io::ExportedFiles files{output_, input_.inputs, format_ == "aiter-json" ? "" : format_};
    files.inputs.insert(files.inputs.end(), {table_, validators_});
    const io::Record summary = write(files);
    fmt::print("{}", json_ ? io::to_json(summary, {{"files", files.listing}})
                           : io::to_text(files.listing, {"path", "holds"}));
    return Exit::done;
  }

 private:
  io::Record write(io::ExportedFiles& files) {
    if (format_ == "aiter-json") return export_configs(files);
    if (format_ == "aiter-untuned") return export_untuned(files);
    if (format_ == "aiter-csv") return aiter::export_tuned(input_.inputs, files);
    if (format_ == "tunableop") return export_tunableop(files);
    refuse("--format is {}, but must be aiter-json, aiter-untuned, aiter-csv or tunableop", excerpt(format_));
  }

  [[nodiscard]] model::Profile profile() const {
    if (device_.empty()) return {};
    const model::Profile found = find_target(device_).profile;
    if (found.device.kind != DeviceKind::hip)
      refuse("--device is {}, but aiter runs on AMD's cards", excerpt(device_));
    return found;
  }

  /// Of our tables and runs only the problems are taken: their kernels mean nothing to aiter.
  [[nodiscard]] workload::Workload problems() const {
    workload::Workload all;
    InputFlags others = input_;
    others.inputs.clear();
    for (const std::string& input : input_.inputs) {
      if (const auto tuned = tune::tuned_problems_at(input)) {
        all.add(*tuned);
      } else {
        others.inputs.push_back(input);
      }
    }
    if (!others.inputs.empty()) all.add(others.read().workload);
    return all;
  }

  io::Record export_configs(io::ExportedFiles& files) const {
    if (!layout_.empty() && layout_ != "nested" && layout_ != "flat")
      refuse("--layout is {}, but must be nested or flat", excerpt(layout_));
    std::optional<aiter::Layout> layout;
    if (!layout_.empty()) layout = layout_ == "flat" ? aiter::Layout::flat : aiter::Layout::nested;

    if (const std::vector<aiter::Config> configs = aiter::configs_among(input_.inputs); !configs.empty()) {
      if (!device_.empty()) refuse("--device applies to a workload; aiter's configs name their own GPU");
      aiter::export_configs(configs, layout, files);
      return {};
    }
    if (device_.empty())
      refuse("--format aiter-json needs --device with an AMD card's profile, such as mi300x");
    const model::Profile card = profile();
    return aiter::export_predicted_configs(problems(), card, layout, files);
  }

  io::Record export_untuned(io::ExportedFiles& files) {
    const auto tuned = table_.empty() ? std::nullopt : std::optional(aiter::Tables(table_));
    if (tuned) input_.assumed = tuned->precision().value_or(input_.assumed);
    const Device card = profile().device;
    return aiter::export_untuned(problems(), tuned ? &*tuned : nullptr, card, files);
  }

  io::Record export_tunableop(io::ExportedFiles& files) const {
    const auto path = hipblaslt::find_tuning_file(input_.inputs.front());
    if (!path || input_.inputs.size() > 1)
      refuse(
          "PyTorch can run only hipBLASLt's winners: give one tuning file, or the folder of tune --device "
          "hipblaslt");
    const auto winners = hipblaslt::TuningFile::load(*path);
    if (winners.rows.empty()) refuse("{} holds no winner", path->string());
    files.inputs.push_back(path->string());
    if (validators_.empty())
      refuse(
          "--validators is required: PyTorch takes a file only with its own versions, from a results file "
          "that it wrote");
    return tunableop::export_results(winners, tunableop::read_validators(validators_), files);
  }

  InputFlags input_;
  std::string format_, output_, device_, layout_, table_, validators_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> export_command() { return std::make_unique<Export>(); }

}  // namespace gemmsmith::cli

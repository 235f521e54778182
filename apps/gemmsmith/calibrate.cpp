#include <fmt/ranges.h>

#include <filesystem>

#include "command.hpp"
#include "core/files.hpp"
#include "core/refuse.hpp"
#include "formats/sheet.hpp"
#include "runtime/prediction.hpp"
#include "tune/calibration.hpp"

namespace gemmsmith::cli {
namespace {

/// Sets of times, each with a name for the report.
struct Evidence {
  std::vector<std::string> names;
  std::vector<tune::TimeSet> sets;
};

Evidence read_files(const std::vector<std::string>& paths, const Device& device, Precision precision) {
  Evidence evidence;
  for (const std::string& path : paths) {
    formats::Timings timings = formats::read_timings(path, device, precision);
    if (timings.of_other_devices + timings.failed != 0) {
      fmt::print(stderr, "gemmsmith: {}: left out {} rows of other devices and {} without a time\n", path,
                 timings.of_other_devices, timings.failed);
    }
    evidence.names.push_back(std::filesystem::path(path).filename());
    evidence.sets.push_back(std::move(timings.rows));
  }
  return evidence;
}

/// Every third shape is kept from the fit, to score it.
void measure(const Device& device, Precision precision, Evidence& fitted, Evidence& held_out) {
  constexpr std::chrono::seconds kBudget{30};
  constexpr std::size_t kFewest = 6;
  fmt::print(stderr, "gemmsmith: timing {} for up to {} s\n", device.name, kBudget.count());
  const tune::TimeSet times =
      tune::measure_spread(device, precision, std::chrono::steady_clock::now() + kBudget);
  if (times.size() < kFewest)
    throw Error(
        fmt::format("only {} shapes were timed steadily, too few to fit; is the device busy?", times.size()));
  for (Evidence* evidence : {&fitted, &held_out}) {
    evidence->names.emplace_back("times taken on the device");
    evidence->sets.emplace_back();
  }
  for (std::size_t index = 0; index < times.size(); ++index) {
    (index % 3 == 2 ? held_out : fitted).sets.back().push_back(times[index]);
  }
}

void add_scores(formats::Sheet& sheet, const Evidence& evidence, const std::string& use,
                const model::Profile& before, const model::Profile& after) {
  for (std::size_t index = 0; index < evidence.sets.size(); ++index) {
    const tune::Score score = tune::score(after, evidence.sets[index]);
    sheet.push_back({{"times", evidence.names[index]},
                     {"use", use},
                     {"rows", score.rows},
                     {"percent_before", 100 * tune::score(before, evidence.sets[index]).error},
                     {"percent", 100 * score.error},
                     {"decode_rows", score.decode_rows},
                     {"decode_percent",
                      score.decode_rows != 0 ? formats::Cell(100 * score.decode_error) : formats::Cell()}});
  }
}

void warn_of_poor_fit(const model::Profile& profile, const Evidence& fitted) {
  constexpr double kPoor = 0.25;
  for (std::size_t index = 0; index < fitted.sets.size(); ++index) {
    if (tune::score(profile, fitted.sets[index]).error <= kPoor) continue;
    fmt::print(stderr, "gemmsmith: the profile fits {} poorly; was the device busy, or is --dtype wrong?\n",
               fitted.names[index]);
  }
}

class Calibrate final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "calibrate"; }
  [[nodiscard]] std::string summary() const override { return "Fit a device profile to measured times"; }

  Options options() override {
    return {{"TIMES", &times_, "CSVs with the columns M, N, K and us. Without any, the device is timed now"},
            {"--score", &held_out_, "Such CSVs that are only predicted, never fitted"},
            {"--device", &device_, "auto, cpu or cuda[:I]; with TIMES, also a profile or its file"},
            {"--dtype", &dtype_, "The type that is timed, or that the CSVs hold (default bf16)"},
            {"-o,--output", &output_, "The profile to write, a .json file", true},
            json_option(json_)};
  }

  Exit run() override {
    if (!output_.ends_with(".json"))
      refuse("-o is {}, but a profile's name must end in .json", excerpt(output_));
    check_destination("--output", output_);
    check_signature(output_, R"("format": "gemmsmith-profile")", "a profile");
    const Target target = find_target(device_);
    const Precision precision = parse_precision(dtype_);
    Evidence fitted = read_files(times_, target.profile.device, precision);
    Evidence held_out = read_files(held_out_, target.profile.device, precision);
    if (times_.empty()) {
      if (target.present == nullptr)
        refuse("{} is a profile and cannot be timed; give CSVs of times", excerpt(device_));
      measure(*target.present, precision, fitted, held_out);
    }
    model::Profile profile = tune::fit(target.profile, fitted.sets);
    profile.notes = fmt::format("Fitted for {} to {}.", name_of(precision), fmt::join(fitted.names, ", "));
    write_file(output_, model::to_json(profile));

    formats::Sheet scores;
    add_scores(scores, fitted, "fitted", target.profile, profile);
    add_scores(scores, held_out, "held out", target.profile, profile);
    warn_of_poor_fit(profile, fitted);
    if (json_) {
      fmt::print("{}", formats::to_json({{"device", profile.device.name}, {"profile", output_}},
                                        {{"scores", scores}}));
    } else {
      fmt::print("Median error of the predictions for {}; decode is M up to 32\n\n{}\nWrote {}\n",
                 profile.device.name,
                 formats::to_text(scores, {"times", "use", "rows", "percent_before", "percent", "decode_rows",
                                           "decode_percent"}),
                 output_);
    }
    return Exit::done;
  }

 private:
  std::vector<std::string> times_;
  std::vector<std::string> held_out_;
  std::string device_ = "auto";
  std::string dtype_ = "bf16";
  std::string output_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> calibrate_command() { return std::make_unique<Calibrate>(); }

}  // namespace gemmsmith::cli

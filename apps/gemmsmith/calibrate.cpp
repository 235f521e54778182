#include <fmt/ranges.h>

#include "calibrate/named_times.hpp"
#include "command.hpp"
#include "core/files.hpp"
#include "core/refuse.hpp"
#include "io/sheet.hpp"
#include "runtime/prediction.hpp"

namespace gemmsmith::cli {
namespace {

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
    calibrate::NamedTimes fitted = calibrate::read_times(times_, target.profile.device, precision);
    calibrate::NamedTimes held_out = calibrate::read_times(held_out_, target.profile.device, precision);
    if (times_.empty()) {
      if (target.present == nullptr)
        refuse("{} is a profile and cannot be timed; give CSVs of times", excerpt(device_));
      calibrate::time_device(*target.present, precision, fitted, held_out);
    }
    model::Profile profile = calibrate::fit(target.profile, fitted.sets);
    profile.notes = fmt::format("Fitted for {} to {}.", name_of(precision), fmt::join(fitted.names, ", "));
    write_file(output_, model::to_json(profile));

    io::Sheet scores;
    calibrate::add_scores(scores, fitted, "fitted", target.profile, profile);
    calibrate::add_scores(scores, held_out, "held out", target.profile, profile);
    calibrate::warn_of_poor_fit(profile, fitted);
    if (json_) {
      fmt::print("{}",
                 io::to_json({{"device", profile.device.name}, {"profile", output_}}, {{"scores", scores}}));
    } else {
      fmt::print("Median error of the predictions for {}; decode is M up to 32\n\n{}\nWrote {}\n",
                 profile.device.name,
                 io::to_text(scores, {"times", "use", "rows", "percent_before", "percent", "decode_rows",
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

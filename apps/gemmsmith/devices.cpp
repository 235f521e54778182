#include <iostream>

#include "command.hpp"
#include "conformance/self_test.hpp"
#include "core/refuse.hpp"
#include "gemmsmith/device.hpp"
#include "io/sheet.hpp"

namespace gemmsmith::cli {
namespace {

io::Record describe(const Device& device) {
  return {{"id", id_of(device)},
          {"name", device.name},
          {"arch", device.arch},
          {"compute_units", device.compute_units},
          {"chiplets", device.chiplets},
          {"clock_ghz", device.clock_ghz},
          {"l1_bytes", device.l1_bytes},
          {"l2_bytes", device.l2_bytes},
          {"l3_bytes", device.l3_bytes},
          {"memory_bytes", device.memory_bytes},
          {"memory_gbps", device.memory_gbps},
          {"tflops_f64", device.tflops_f64},
          {"tflops_f32", device.tflops_f32},
          {"tflops_16bit", device.tflops_16bit},
          {"tflops_8bit", device.tflops_8bit}};
}

class Devices final : public Command {
 public:
  [[nodiscard]] std::string name() const override { return "devices"; }
  [[nodiscard]] std::string summary() const override {
    return "List the devices of this machine, or test one";
  }
  Options options() override {
    return {
        {"--self-test", &self_test_, "Check every kernel of a device against the oracle, and print a report"},
        device_option(device_),
        {"--suite", &suite_names_, "Run only these suites of the self-test; 'sample' is a quick one"},
        {"--sweep", &sweep_, "Run only random problems, until this many kernel runs have been checked"},
        {"--seed", &seed_, "Of the self-test's random problems (default 0)"},
        json_option(json_)};
  }

  Exit run() override {
    if (self_test_) return test_device();
    if (device_ != "auto" || !suite_names_.empty() || sweep_ || seed_)
      refuse("--device, --suite, --sweep and --seed belong to --self-test");
    io::Sheet sheet;
    for (const Device& device : devices()) sheet.push_back(describe(device));
    std::cout << (json_ ? io::to_json({}, {{"devices", sheet}})
                        : io::to_text(sheet, {"id", "name", "arch", "compute_units", "memory_gbps",
                                              "tflops_f32", "tflops_16bit", "tflops_8bit"}));
    return Exit::done;
  }

 private:
  [[nodiscard]] Exit test_device() const {
    if (sweep_.value_or(1) < 1) refuse("--sweep is {}, but must be at least 1", *sweep_);
    conformance::SelfTest chosen{.sweep_checks = sweep_.value_or(0),
                                 .seed = static_cast<std::uint64_t>(seed_.value_or(0))};
    for (const std::string& name : suite_names_) chosen.suites.push_back(conformance::find_suite(name));
    if (chosen.suites.empty() && !sweep_)
      chosen.suites.assign(conformance::suites().begin(), conformance::suites().end());
    const Device& device = find_device(device_);
    const conformance::Report report = conformance::self_test(
        device, chosen, io::joined({{"gemmsmith", std::string(GEMMSMITH_VERSION_TEXT)}}, describe(device)),
        [](const std::string& line) { fmt::print(stderr, "gemmsmith: {}\n", line); });
    std::cout << (json_ ? to_json(report) : to_text(report));
    return report.passed ? Exit::done : Exit::failed;
  }

  bool self_test_ = false;
  std::string device_ = "auto";
  std::vector<std::string> suite_names_;
  std::optional<std::int64_t> sweep_, seed_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> devices_command() { return std::make_unique<Devices>(); }

}  // namespace gemmsmith::cli

#include <iostream>

#include "command.hpp"
#include "formats/sheet.hpp"
#include "gemmsmith/device.hpp"

namespace gemmsmith::cli {
namespace {

formats::Record describe(const Device& device) {
  return {{"id", id_of(device)},
          {"name", device.name},
          {"arch", device.arch},
          {"compute_units", device.compute_units},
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
  [[nodiscard]] std::string summary() const override { return "List the devices of this machine"; }
  Options options() override { return {json_option(json_)}; }

  Exit run() override {
    formats::Sheet sheet;
    for (const Device& device : devices()) sheet.push_back(describe(device));
    std::cout << (json_ ? formats::to_json({}, {{"devices", sheet}})
                        : formats::to_text(sheet, {"id", "name", "arch", "compute_units", "memory_gbps",
                                                   "tflops_f32", "tflops_16bit", "tflops_8bit"}));
    return Exit::done;
  }

 private:
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> devices_command() { return std::make_unique<Devices>(); }

}  // namespace gemmsmith::cli

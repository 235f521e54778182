// Tuning hipBLASLt through the user's own hipblaslt-bench.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formats/hipblaslt/call.hpp"
#include "tune/agenda.hpp"

namespace gemmsmith::tune {

/// The command lines that time a product.
struct BenchCommands {
  using Call = formats::hipblaslt::Call;

  std::string program = "hipblaslt-bench";
  std::int64_t requested = 128;  ///< Solutions that a search asks for; -1 is all.
  /// Unset, both fall as the product grows.
  std::optional<std::int64_t> cold_iterations = std::nullopt;
  std::optional<std::int64_t> iterations = std::nullopt;

  [[nodiscard]] std::vector<std::string> baseline(const Call& call) const;
  [[nodiscard]] std::vector<std::string> search(const Call& call) const;
  [[nodiscard]] std::vector<std::string> time(const Call& call, std::int64_t index) const;
  [[nodiscard]] std::vector<std::string> check(const Call& call, std::int64_t index) const;
};

/// The build of hipBLASLt that a bench runs, and how it writes its tuning file.
struct Library {
  int version = 0;
  std::string revision;
  std::string arch;
  std::string compute_units = "0";
  bool names_kernels = false;

  [[nodiscard]] bool is_positional() const { return version > 0 && version < 100'000; }
  /// As PyTorch's TunableOp records it.
  [[nodiscard]] std::string name() const { return std::to_string(version) + '-' + revision; }
};

struct DriverOptions {
  BenchCommands commands;
  std::optional<int> rounds = std::nullopt;  ///< Of the last pass. Unset, the fewest that can show a gain.
  double timeout_seconds = 300;              ///< Without output, plus an allowance for the problem's size.
};

class Driver {
 public:
  /// Runs a tiny product on each GPU, to learn what it is. Throws if the bench cannot be used.
  Driver(DriverOptions options, const std::vector<int>& gpus);

  [[nodiscard]] const std::vector<Device>& devices() const { return devices_; }
  [[nodiscard]] const Library& library() const { return library_; }

  /// Baseline, search, a check of the winner, and a last pass that no choice was made on. Throws Stopped.
  [[nodiscard]] Result tune(const Device& device, const Turn& turn,
                            const std::function<bool()>& should_stop) const;

 private:
  Device probe(int gpu);

  DriverOptions options_;
  Library library_;
  std::vector<Device> devices_;
};

}  // namespace gemmsmith::tune

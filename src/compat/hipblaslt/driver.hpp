// Tuning hipBLASLt through the user's own hipblaslt-bench.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tune/agenda.hpp"
#include "workload/hipblaslt_call.hpp"

namespace gemmsmith::hipblaslt {

/// The command lines that time a GEMM.
struct BenchCommands {
  std::string program = "hipblaslt-bench";
  std::int64_t requested = 128;  ///< Solutions that a search asks for; -1 is all.
  /// If they are unset, both fall as the GEMM grows.
  std::optional<std::int64_t> cold_iterations = std::nullopt;
  std::optional<std::int64_t> iterations = std::nullopt;

  [[nodiscard]] std::vector<std::string> baseline(const workload::HipblasltCall& call) const;
  [[nodiscard]] std::vector<std::string> search(const workload::HipblasltCall& call) const;
  [[nodiscard]] std::vector<std::string> time(const workload::HipblasltCall& call, std::int64_t index) const;
  [[nodiscard]] std::vector<std::string> check(const workload::HipblasltCall& call, std::int64_t index) const;
};

/// The build of hipBLASLt that a bench runs, and how it writes its tuning file.
struct Library {
  int version = 0;
  std::string revision;
  std::string arch;
  std::string compute_units = "0";
  bool names_kernels = false;

  [[nodiscard]] bool is_positional() const { return version > 0 && version < 100'000; }
  /// Returns the name that PyTorch's TunableOp records.
  [[nodiscard]] std::string name() const { return std::to_string(version) + '-' + revision; }
};

struct DriverOptions {
  BenchCommands commands;
  /// The last pass has this many rounds, or else the fewest that can show a gain.
  std::optional<int> rounds = std::nullopt;
  /// The bench may be silent for this long, plus an allowance for the problem's size.
  double timeout_seconds = 300;
};

class Driver {
 public:
  /// Runs a tiny GEMM on each GPU, to learn what it is. Throws if the bench cannot be used.
  Driver(DriverOptions options, const std::vector<int>& gpus);

  [[nodiscard]] const std::vector<Device>& devices() const { return devices_; }
  [[nodiscard]] const Library& library() const { return library_; }

  /// Times the baseline, searches, checks the winner, and reports from a last pass that no choice was made
  /// on. Throws Stopped.
  [[nodiscard]] measure::Result tune(const Device& device, const tune::Assignment& assignment,
                                     const std::function<bool()>& should_stop) const;

 private:
  Device probe(int gpu);

  DriverOptions options_;
  Library library_;
  std::vector<Device> devices_;
};

}  // namespace gemmsmith::hipblaslt

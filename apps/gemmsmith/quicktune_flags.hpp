#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "command.hpp"

namespace gemmsmith::cli {

/// The flags of AMD's QuickTune that `tune` takes beside its own, and the choice of hipblaslt-bench.
struct QuickTuneFlags {
  std::string bench;
  std::string output_path;
  std::optional<std::int64_t> requested_solution, cold_iters, iters, gpu_id;
  bool swizzle_a = false;
  bool stabilize = false;

  Options options();
  [[nodiscard]] bool any() const {
    return !output_path.empty() || requested_solution || cold_iters || iters || gpu_id || swizzle_a ||
           stabilize;
  }
  /// Checks the values, and unsets counts that are -1.
  void settle();

  /// `device` with what these flags say about it. QuickTune's command lines name no device, so for
  /// `is_quicktune` auto means hipBLASLt if its bench is on PATH.
  [[nodiscard]] std::string device_for(std::string device, bool is_quicktune) const;
  /// Throws InputError if there is none.
  [[nodiscard]] std::string find_bench() const;
};

/// Reads "hipblaslt", "hipblaslt:0,1" or "hipblaslt:0,hipblaslt:1".
std::vector<int> hipblaslt_gpus(std::string_view list);

}  // namespace gemmsmith::cli

// The settings that decide whether a run may resume from earlier results.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "measure/arena.hpp"
#include "workload/workload.hpp"

namespace gemmsmith::tune {

struct Method {
  std::int64_t top = 0;     ///< How many candidates are timed. 0 leaves it to the search, and -1 is all.
  std::int64_t rounds = 0;  ///< The rounds of the last pass. 0 leaves them to the search.
  double round_us = measure::ArenaOptions{}.round_us;
  std::optional<std::int64_t> launches = std::nullopt;
  std::optional<std::int64_t> cold_launches = std::nullopt;
  bool pins_clocks = false;
  bool spaced = false;
  std::string library = "own";  ///< The build of hipBLASLt, if that is what is tuned.

  /// Returns the text for `Result::method`. It names this build too, since another has other kernels.
  [[nodiscard]] std::string describe(const Device& device) const;
  [[nodiscard]] measure::ArenaOptions arena_options() const;
  /// Extends the user's timeout, or else the usual one, since requested rounds can be far longer than usual.
  [[nodiscard]] double timeout_seconds(std::optional<double> requested) const;
};

/// Whether the calls were captured from a program that uses cuBLAS. Its other kernels do not overlap with the
/// GEMMs, so these must be timed `spaced`.
bool comes_from_cublas_program(const workload::Workload& workload);

}  // namespace gemmsmith::tune

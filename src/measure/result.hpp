#pragma once

#include <cstdint>
#include <string>

#include "gemmsmith/problem.hpp"
#include "measure/evidence.hpp"
#include "measure/roofline.hpp"

namespace gemmsmith::measure {

/// A solution's name and its time in the last pass. Empty where there was no such solution.
struct Measured {
  std::string solution = {};
  double us = 0;

  explicit operator bool() const { return us > 0; }
  bool operator==(const Measured&) const = default;
};

/// What tuning found out about one problem.
struct Result {
  Problem problem;
  std::string failure = {};  ///< It is empty if `tuned` was measured and passed the check.

  Measured baseline = {};
  Measured tuned = {};
  Measured own = {};     ///< The fastest of our kernels that passed the check.
  Measured vendor = {};  ///< The fastest of the vendor's.
  /// Of our kernels that can take row-major activation scales either way, the fastest that reads them as they
  /// are and the fastest that transposes them first.
  Measured scales_direct = {};
  Measured scales_transposed = {};

  /// What runs without tuning has failed, and `baseline` is the next best.
  bool default_failed = false;
  double spread = 0;     ///< The larger of the baseline's and its challenger's `Timing::spread`.
  bool crowded = false;  ///< See `Timing::crowded`.
  std::int64_t candidates = 0;
  std::int64_t timed = 0;
  std::string faults = {};      ///< A line for each candidate that crashed, hung or gave a wrong result.
  std::string tuning_row = {};  ///< From hipblaslt-bench: the winner's header and values, for a tuning file.

  // These say where and how it was measured. The search leaves these to its caller.
  std::string device = {};
  Roofline roofline = {};
  std::string method = {};      ///< The build and the settings. A run reuses only results of its own method.
  std::string conditions = {};  ///< See `conditions_of`. Those must be the run's too.
  double budget = 0;            ///< The whole run had this many seconds, or no limit if this is 0.
  double seconds = 0;
  double finished_at = 0;  ///< It is given in seconds since 1970.

  [[nodiscard]] bool ok() const { return failure.empty(); }
  [[nodiscard]] bool is_steady() const { return measure::is_steady({.spread = spread, .crowded = crowded}); }
};

}  // namespace gemmsmith::measure

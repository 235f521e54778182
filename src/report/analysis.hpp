// What a run's results add up to.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/sheet.hpp"
#include "tune/journal.hpp"

namespace gemmsmith::tune {

/// A problem of the workload or of a ladder, and what became of it.
struct Finding {
  Job job;
  std::optional<Result> result;    ///< None if it was not reached.
  std::optional<Result> swizzled;  ///< With packed weights, if that was asked for and went well.
  std::string note = {};           ///< What to know before applying the result.

  [[nodiscard]] bool ok() const { return result && result->ok(); }
  [[nodiscard]] double calls() const { return static_cast<double>(job.count); }
};

struct Analysis {
  Analysis(const JobList& list, const JournalContents& journals);

  std::string device;
  bool swizzle;
  std::vector<Finding> findings;
  /// Failed problems and faulty candidates, each as `problem` and `cause`.
  formats::Sheet troubles;
  std::vector<std::string> warnings;
  std::int64_t measured = 0;
  std::int64_t failed = 0;
  std::int64_t failed_swizzled = 0;
  std::int64_t not_reached = 0;
  /// Sums of count times time, over the measured problems.
  double baseline_us = 0;
  double tuned_us = 0;
  double tuning_seconds = 0;
  std::int64_t measured_calls = 0;
  formats::LeftOut unsupported;  ///< The calls that have no finding.
  formats::LeftOut left_out;     ///< Those, and the calls of findings without times.

  [[nodiscard]] std::optional<double> speedup() const;
  /// Baseline over swizzled, likewise weighted, over the problems that have both.
  [[nodiscard]] std::optional<double> swizzled_speedup() const;

  /// A row for each finding.
  [[nodiscard]] formats::Sheet sheet() const;
  /// For each band of M, the vendor's best time over ours: the geometric mean and the worst case.
  [[nodiscard]] formats::Sheet own_against_vendor() const;
  /// For each weight shape, the values of M at which each layout of the activations' scales wins.
  [[nodiscard]] formats::Sheet scale_layouts() const;
};

/// A line with the overall speedup, and another if that leaves calls out.
std::string headline(const Analysis& analysis);
/// Lists at most `most_problems`, those that take the most time.
std::string to_text(const Analysis& analysis, std::size_t most_problems = SIZE_MAX);
std::string to_json(const Analysis& analysis);
/// A row for each finding, and then one for each kind of call that has none.
std::string to_csv(const Analysis& analysis);

}  // namespace gemmsmith::tune

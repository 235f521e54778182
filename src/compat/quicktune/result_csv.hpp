// The two CSV files of AMD's QuickTune scripts: the result of tuning, and its analysis.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "workload/hipblaslt_call.hpp"
#include "workload/left_out.hpp"
#include "workload/workload.hpp"

namespace gemmsmith::quicktune {

struct Latency {
  double us = 0;      ///< It is not positive after a failure.
  std::string index;  ///< It holds the solution's index, or a word for the failure.
};

struct Result {
  workload::HipblasltCall call;
  std::int64_t count = 0;
  Latency baseline;
  Latency tuned;
  bool is_matched = true;  ///< It is false for a logged problem that the CSV has no row for.

  [[nodiscard]] bool ok() const { return baseline.us > 0 && tuned.us > 0; }
  [[nodiscard]] double total_us(const Latency& latency) const {
    return ok() ? static_cast<double>(count) * latency.us : 0;
  }
};

std::string result_csv(const std::vector<Result>& results);

struct Analysis {
  /// Gives each problem of the log its row of a `tuning_result.csv`. `unread` are the log's other calls.
  /// Throws InputError for a damaged file.
  Analysis(const workload::Workload& log, const std::filesystem::path& csv_path,
           const workload::LeftOut& unread = {});

  std::vector<Result> results;  ///< The largest baseline total comes first.
  double baseline_us = 0;
  double tuned_us = 0;
  std::int64_t covered_calls = 0;  ///< The two totals cover this many calls.
  workload::LeftOut left_out;

  [[nodiscard]] std::string csv() const;

 private:
  std::int64_t unread_calls_;
};

std::string to_text(const Analysis& analysis);
std::string to_json(const Analysis& analysis);

}  // namespace gemmsmith::quicktune

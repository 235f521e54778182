// The two CSV files of AMD's QuickTune scripts: the result of tuning, and its analysis.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "formats/hipblaslt/call.hpp"
#include "formats/left_out.hpp"
#include "formats/workload.hpp"

namespace gemmsmith::formats::hipblaslt {

struct Latency {
  double us = 0;      ///< Not positive after a failure.
  std::string index;  ///< The solution's, or a word for the failure.
};

struct QuickTuneResult {
  Call call;
  std::int64_t count = 0;
  Latency baseline;
  Latency tuned;
  bool is_matched = true;  ///< False for a logged problem that the CSV has no row for.

  [[nodiscard]] bool ok() const { return baseline.us > 0 && tuned.us > 0; }
  [[nodiscard]] double total_us(const Latency& latency) const {
    return ok() ? static_cast<double>(count) * latency.us : 0;
  }
};

std::string result_csv(const std::vector<QuickTuneResult>& results);

struct QuickTuneAnalysis {
  /// Gives each problem of the log its row of a `tuning_result.csv`. `unread` are the log's other calls.
  /// Throws InputError for a damaged file.
  QuickTuneAnalysis(const Workload& log, const std::filesystem::path& csv_path, const LeftOut& unread = {});

  std::vector<QuickTuneResult> results;  ///< The largest baseline total first.
  double baseline_us = 0;
  double tuned_us = 0;
  std::int64_t covered_calls = 0;  ///< By those two totals.
  LeftOut left_out;

  [[nodiscard]] std::string csv() const;

 private:
  std::int64_t unread_calls_;
};

}  // namespace gemmsmith::formats::hipblaslt

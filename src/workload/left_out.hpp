// The calls of a workload that a result does not cover.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "io/sheet.hpp"

namespace gemmsmith::workload {

struct LeftOut {
  /// The `status` of the rows that stand for these calls in a CSV.
  static constexpr const char* kStatus = "left out";

  std::map<std::string, std::int64_t> by_reason;

  /// Counts stop at INT64_MAX.
  void add(const std::string& reason, std::int64_t count);
  [[nodiscard]] std::int64_t calls() const;
  /// Returns a sheet with the columns `reason` and `calls`.
  [[nodiscard]] io::Sheet sheet() const;
  /// The line that follows a figure that was taken over `covered` calls. Empty if those are all.
  [[nodiscard]] std::string remark(std::int64_t covered) const;
};

}  // namespace gemmsmith::workload

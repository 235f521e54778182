#include "workload/left_out.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "core/extent.hpp"

namespace gemmsmith::workload {

void LeftOut::add(const std::string& reason, std::int64_t count) {
  if (count > 0) by_reason[reason] = saturating_fma(1, by_reason[reason], count);
}

std::int64_t LeftOut::calls() const {
  std::int64_t total = 0;
  for (const auto& [reason, count] : by_reason) total = saturating_fma(1, total, count);
  return total;
}

io::Sheet LeftOut::sheet() const {
  io::Sheet rows;
  for (const auto& [reason, count] : by_reason) rows.push_back({{"reason", reason}, {"calls", count}});
  return rows;
}

std::string LeftOut::remark(std::int64_t covered) const {
  if (by_reason.empty()) return "";
  std::vector<std::string> parts;
  for (const auto& [reason, count] : by_reason) parts.push_back(fmt::format("{} ({})", count, reason));
  return fmt::format("This covers {} of {} calls. Left out: {}.\n", covered,
                     saturating_fma(1, covered, calls()), fmt::join(parts, ", "));
}

}  // namespace gemmsmith::workload

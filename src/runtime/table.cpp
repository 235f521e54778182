#include "gemmsmith/table.hpp"

#include <cmath>

#include "core/refuse.hpp"

namespace gemmsmith {
namespace {

void check_row(const TableRow& row) {
  if (row.m < 0) refuse("m is {}, but must not be negative", row.m);
  if (row.m < row.m_min || row.m > row.m_max) {
    refuse("m is {}, but must lie between m_min ({}) and m_max ({})", row.m, row.m_min, row.m_max);
  }
  for (const double time : {row.us, row.baseline_us}) {
    if (!std::isfinite(time) || time < 0)
      refuse("a time is {} us, but must be finite and not negative", time);
  }
}

/// By ratio: the best kernel changes as much from 1 to 2 tokens as from 1000 to 2000.
double distance(std::int64_t m, std::int64_t other) {
  return std::abs(std::log((static_cast<double>(m) + 0.5) / (static_cast<double>(other) + 0.5)));
}

}  // namespace

void Table::add(TableRow row) {
  if (row.m_min == 0 && row.m_max == 0) row.m_min = row.m_max = row.m;
  check_row(row);
  auto& by_m = rows_[row.device][row.key];
  const std::int64_t m = row.m;
  size_ += by_m.insert_or_assign(m, std::move(row)).second ? 1 : 0;
}

const TableRow* Table::find(const std::string& device, const Problem& problem) const {
  const auto by_key = rows_.find(device);
  if (by_key == rows_.end()) return nullptr;
  const auto by_m = by_key->second.find(table_key(problem));
  if (by_m == by_key->second.end()) return nullptr;
  if (const auto exact = by_m->second.find(problem.m); exact != by_m->second.end()) return &exact->second;
  const TableRow* nearest = nullptr;
  for (const auto& [m, row] : by_m->second) {
    if (problem.m < row.m_min || problem.m > row.m_max) continue;
    if (nearest == nullptr || distance(m, problem.m) <= distance(nearest->m, problem.m)) nearest = &row;
  }
  return nearest;
}

std::vector<std::string> Table::devices_with(const Problem& problem) const {
  const std::string key = table_key(problem);
  std::vector<std::string> names;
  for (const auto& [device, by_key] : rows_) {
    if (by_key.contains(key)) names.push_back(device);
  }
  return names;
}

std::vector<TableRow> Table::rows() const {
  std::vector<TableRow> all;
  all.reserve(size_);
  for (const auto& [device, by_key] : rows_) {
    for (const auto& [key, by_m] : by_key) {
      for (const auto& [m, row] : by_m) all.push_back(row);
    }
  }
  return all;
}

}  // namespace gemmsmith

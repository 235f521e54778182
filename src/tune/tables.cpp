#include "tune/tables.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>

namespace gemmsmith::tune {
namespace {

double rounded(double us) { return std::round(us * 1000) / 1000; }

bool have_one_key(const TableRow& left, const TableRow& right) {
  return left.device == right.device && left.key == right.key;
}

/// On an NVIDIA GPU that is cuBLASLt's default, which is the baseline only if it is a candidate.
bool has_programs_baseline(const measure::Result& result) {
  const std::string& baseline = result.baseline.solution;
  if (result.default_failed || baseline.starts_with("cuda.") || baseline.ends_with("unfused")) return false;
  // Kernels from before Hopper may round before the bias. Those are no candidates, so the first of the others
  // need not be the default.
  const bool may_round_twice = result.problem.epilogue.has_bias && is_16bit(result.problem.d.type);
  return !may_round_twice || !baseline.starts_with("cublaslt.") || baseline.starts_with("cublaslt.algo66.");
}

}  // namespace

TableRow row_of(const measure::Result& result) {
  const std::int64_t m = result.problem.m;
  return {.device = result.device,
          .key = table_key(result.problem),
          .m = m,
          .m_min = m / 2 + 1,
          .m_max = m + m / 2,
          .solution = result.tuned.solution,
          .us = rounded(result.tuned.us),
          .baseline_us = has_programs_baseline(result) ? rounded(result.baseline.us) : 0};
}

Table with_disjoint_ranges(const Table& table) {
  std::vector<TableRow> rows = table.rows();
  for (std::size_t i = 1; i < rows.size(); ++i) {
    if (!have_one_key(rows[i - 1], rows[i])) continue;
    rows[i].m_min = std::max(rows[i].m_min, rows[i - 1].m + 1);
    rows[i - 1].m_max = std::min(rows[i - 1].m_max, rows[i].m_min - 1);
  }
  Table trimmed;
  trimmed.shards = table.shards;
  for (TableRow& row : rows) trimmed.add(std::move(row));
  return trimmed;
}

Merged merge(std::span<const Table> tables) {
  Merged merged;
  std::vector<TableRow> rows;
  for (const Table& table : tables) {
    merged.table.shards.insert(table.shards.begin(), table.shards.end());
    for (TableRow& row : table.rows()) rows.push_back(std::move(row));
  }
  // A row without a time was written by hand, and loses to a measured one.
  const auto rank = [](const TableRow& row) {
    return std::tuple_cat(std::tie(row.device, row.key, row.m), std::tuple(row.us == 0),
                          std::tie(row.us, row.solution, row.m_min, row.m_max, row.baseline_us));
  };
  std::ranges::sort(rows, {}, rank);
  const TableRow* kept = nullptr;
  for (const TableRow& row : rows) {
    if (kept != nullptr && have_one_key(*kept, row) && kept->m == row.m) {
      merged.conflicts += kept->solution != row.solution ? 1 : 0;
    } else {
      merged.table.add(row);
      kept = &row;
    }
  }
  merged.table = with_disjoint_ranges(merged.table);
  return merged;
}

Table laid_over(Table older, const Table& newer) {
  for (TableRow& row : newer.rows()) older.add(std::move(row));
  older.shards.insert(newer.shards.begin(), newer.shards.end());
  return with_disjoint_ranges(older);
}

}  // namespace gemmsmith::tune

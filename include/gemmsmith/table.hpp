#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "gemmsmith/device.hpp"
#include "gemmsmith/export.hpp"
#include "gemmsmith/problem.hpp"

namespace gemmsmith {

/// All that decides which kernel is legal or fastest, apart from M, as readable text.
GEMMSMITH_API std::string table_key(const Problem& problem);

struct TableRow {
  std::string device;  ///< Device::name.
  std::string key;
  std::int64_t m = 0;  ///< Where it was measured.
  std::int64_t m_min = 0;
  std::int64_t m_max = 0;
  std::string solution;
  double us = 0;
  double baseline_us = 0;  ///< 0 unless what a program would run by itself was timed too.

  bool operator==(const TableRow&) const = default;
};

/// Measured winners by device, key and range of M.
class GEMMSMITH_API Table {
 public:
  static Table load(const std::filesystem::path& path);
  /// The same from a file's text. `name` is for messages.
  static Table parse(std::string text, const std::string& name);
  /// Writes under a temporary name, then renames. Throws InputError rather than replace a file that is no
  /// table, or one with rows that this table lacks.
  void save(const std::filesystem::path& path) const;

  /// Replaces a row with the same device, key and M. A range left at 0 to 0 holds `m` alone.
  void add(TableRow row);
  /// The row measured at this M, else the nearest one whose range holds it, else null.
  [[nodiscard]] const TableRow* find(const std::string& device, const Problem& problem) const;
  /// Sorted by device, key and M.
  [[nodiscard]] std::vector<TableRow> rows() const;
  /// The devices that have a row with this problem's key, at any M.
  [[nodiscard]] std::vector<std::string> devices_with(const Problem& problem) const;
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return rows_.empty(); }

  /// The parts of sharded tuning runs that the rows come from, so that a merge can tell which are missing.
  std::set<std::string> shards;

 private:
  /// By device, key and M.
  std::map<std::string, std::map<std::string, std::map<std::int64_t, TableRow>>> rows_;
  std::size_t size_ = 0;
};

}  // namespace gemmsmith

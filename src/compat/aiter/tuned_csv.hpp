// aiter's CSV tables: the shapes to tune, and the winners that its own tuners have measured.
#pragma once

#include <compare>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compat/aiter/fault.hpp"
#include "gemmsmith/problem.hpp"
#include "io/sheet.hpp"

namespace gemmsmith::aiter {

/// An empty name or a count of 0 is not known, and matches any.
struct Gpu {
  std::string arch;
  std::int64_t compute_units = 0;

  [[nodiscard]] bool matches(const Gpu& other) const;
  [[nodiscard]] std::string label() const;
  auto operator<=>(const Gpu&) const = default;
};

/// A problem as a row of the untuned table that it belongs in.
struct Shape {
  std::string stem;  ///< Such as "a8w8_blockscale". Batched tables end in "_batched".
  io::Record cells;

  /// Returns nothing if aiter has no table for the problem. `arch` decides between the two kinds of FP8.
  static std::optional<Shape> of(const Problem& problem, const std::string& arch);
  [[nodiscard]] std::string file_name() const;
};

struct TunedRow {
  std::string where;
  Gpu gpu;
  Problem problem;
  std::string kernel;
  std::int64_t slices = 1;
  double us = 0;  ///< It is 0 for a run that failed, and for a placeholder.
  bool has_failed = false;
  bool has_fault = false;  ///< Any kind of fault counts, such as wrong results.
  io::Record cells;        ///< They are kept as they were read.
};

/// One or more files of one stem, joined as aiter joins them.
class TunedTable {
 public:
  /// Throws InputError with the line and the cause.
  explicit TunedTable(const std::vector<std::filesystem::path>& paths);

  [[nodiscard]] const std::string& stem() const { return stem_; }
  /// Of rows with one key, only the fastest is kept.
  [[nodiscard]] const std::vector<TunedRow>& rows() const { return rows_; }
  [[nodiscard]] const std::set<Gpu>& gpus() const { return gpus_; }
  [[nodiscard]] const std::vector<Fault>& faults() const { return faults_; }

  /// The row at M itself, else at M padded finely, else coarsely. Null if aiter would use its fallback.
  [[nodiscard]] const TunedRow* find(const Problem& problem, const Gpu& gpu) const;
  /// The row that gives the kernel. Plain a8w8 has a rule of its own for that, and takes only the split from
  /// `find`.
  [[nodiscard]] const TunedRow* find_kernel(const Problem& problem, const Gpu& gpu) const;

  [[nodiscard]] std::string text() const;

 private:
  void read(const std::filesystem::path& path);
  void add(TunedRow row);
  [[nodiscard]] std::string key_of(const Problem& problem) const;
  [[nodiscard]] const TunedRow* find_at(Problem problem, const Gpu& gpu,
                                        std::initializer_list<std::int64_t> ms) const;

  std::string stem_;
  std::vector<std::string> columns_;
  std::vector<TunedRow> rows_;
  std::map<std::string, std::map<Gpu, std::size_t>> index_;
  std::set<Gpu> gpus_;
  std::vector<Fault> faults_;
};

}  // namespace gemmsmith::aiter

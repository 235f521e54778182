// What aiter would do with a problem, given its tables.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compat/aiter/config.hpp"
#include "compat/aiter/tuned_csv.hpp"
#include "workload/left_out.hpp"
#include "workload/workload.hpp"

namespace gemmsmith::aiter {

struct Choice {
  std::string solution;  ///< A kernel's name, or a config's key. Empty if there is none.
  std::string where;
  std::string tile;
  std::int64_t slices = 0;  ///< K is split into this many parts.
  std::optional<std::int64_t> row_m;
  double us = 0;            ///< It was measured at `row_m`, and is 0 if it is not known.
  bool is_tuned = false;    ///< What aiter itself reports.
  bool is_covered = false;  ///< There is an entry for this very weight shape.
  std::string note;
};

class Tables {
 public:
  /// Whether `name` is for this class rather than for Table::load.
  static bool are_named_by(const std::string& name);
  /// Takes a config, aiter's `configs` folder, or tuned CSVs with colons between them. Throws InputError.
  explicit Tables(const std::string& name);

  /// The device if it is AMD's, and otherwise every GPU that the tables have entries for.
  [[nodiscard]] std::vector<Gpu> gpus(const Device& device) const;
  /// Throws InputError if that leaves several.
  [[nodiscard]] Gpu gpu(const Device& device) const;
  /// What the tables are for, if that is one type.
  [[nodiscard]] std::optional<Precision> precision() const;
  [[nodiscard]] std::vector<Fault> faults() const;
  [[nodiscard]] const std::optional<TunedTable>& csv() const { return csv_; }
  [[nodiscard]] const std::vector<Config>& configs() const { return configs_; }

  [[nodiscard]] Choice choose(const Problem& problem, const Gpu& gpu) const;

 private:
  [[nodiscard]] Choice choose_row(Problem problem, const Gpu& gpu) const;
  [[nodiscard]] Choice choose_entry(const Problem& problem, const Gpu& gpu) const;
  [[nodiscard]] const Config* config_at(const ConfigName& name) const;
  [[nodiscard]] const Config* default_of(const std::string& arch, const std::string& family) const;

  std::optional<TunedTable> csv_;
  std::vector<Config> configs_;
  /// This finds a folder's configs by the paths that aiter tries.
  std::map<std::filesystem::path, std::size_t> places_;
};

/// Returns a row for each problem and GPU, with the model's time where the GPU has a profile.
io::Sheet explain_choices(const Tables& tables, const std::vector<Problem>& problems, const Device& device);

struct Analysis {
  /// Without a workload, each row of `tuned` counts as one call.
  Analysis(const Tables& tuned, const Tables* baseline, const workload::Workload* workload,
           const Device& device);

  io::Sheet problems;
  std::int64_t calls = 0;
  std::int64_t covered_calls = 0;
  std::optional<double> speedup;    ///< It covers the calls that both tables have a time for, at the same M.
  std::int64_t compared_calls = 0;  ///< `speedup` covers this many calls.
  workload::LeftOut left_out;       ///< If there is a baseline, these are the other calls.
};

struct UntunedLists {
  /// The problems that `tuned` does not cover, heaviest first.
  UntunedLists(const workload::Workload& workload, const Tables* tuned, const Device& device);

  std::map<std::string, std::string> files;  ///< The key is aiter's name for the file.
  std::int64_t shapes = 0;
  std::int64_t covered = 0;
  std::int64_t foreign = 0;  ///< Problems of types that aiter has no table for.
};

}  // namespace gemmsmith::aiter

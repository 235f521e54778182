// What aiter would do with a problem, given its tables.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/aiter/config.hpp"
#include "formats/aiter/tuned_csv.hpp"
#include "formats/left_out.hpp"
#include "formats/workload.hpp"

namespace gemmsmith::tune {

struct AiterChoice {
  std::string solution;  ///< A kernel's name, or a config's key. Empty if there is none.
  std::string where;
  std::string tile;
  std::int64_t slices = 0;  ///< Of K.
  std::optional<std::int64_t> row_m;
  double us = 0;            ///< Measured at `row_m`; 0 if it is not known.
  bool is_tuned = false;    ///< What aiter itself reports.
  bool is_covered = false;  ///< There is an entry for this very weight shape.
  std::string note;
};

class AiterTables {
 public:
  using Gpu = formats::aiter::Gpu;

  /// Whether `name` is for this class rather than for Table::load.
  static bool are_named_by(const std::string& name);
  /// A config, aiter's `configs` folder, or tuned CSVs with colons between them. Throws InputError.
  explicit AiterTables(const std::string& name);

  /// The device if it is AMD's, and otherwise every GPU that the tables have entries for.
  [[nodiscard]] std::vector<Gpu> gpus(const Device& device) const;
  /// Throws InputError if that leaves several.
  [[nodiscard]] Gpu gpu(const Device& device) const;
  /// What the tables are for, if that is one type.
  [[nodiscard]] std::optional<Precision> precision() const;
  [[nodiscard]] std::vector<formats::aiter::Fault> faults() const;
  [[nodiscard]] const std::optional<formats::aiter::TunedTable>& csv() const { return csv_; }
  [[nodiscard]] const std::vector<formats::aiter::Config>& configs() const { return configs_; }

  [[nodiscard]] AiterChoice choose(const Problem& problem, const Gpu& gpu) const;

 private:
  [[nodiscard]] AiterChoice choose_row(Problem problem, const Gpu& gpu) const;
  [[nodiscard]] AiterChoice choose_entry(const Problem& problem, const Gpu& gpu) const;
  [[nodiscard]] const formats::aiter::Config* config_at(const formats::aiter::ConfigName& name) const;
  [[nodiscard]] const formats::aiter::Config* default_of(const std::string& arch,
                                                         const std::string& family) const;

  std::optional<formats::aiter::TunedTable> csv_;
  std::vector<formats::aiter::Config> configs_;
  std::map<std::filesystem::path, std::size_t>
      places_;  ///< Of a folder's configs, by the paths that aiter tries.
};

/// A row for each problem and GPU, with the model's time where the GPU has a profile.
formats::Sheet explain_aiter(const AiterTables& tables, const std::vector<Problem>& problems,
                             const Device& device);

struct AiterAnalysis {
  /// Without a workload, each row of `tuned` counts as one call.
  AiterAnalysis(const AiterTables& tuned, const AiterTables* baseline, const formats::Workload* workload,
                const Device& device);

  formats::Sheet problems;
  std::int64_t calls = 0;
  std::int64_t covered_calls = 0;
  std::optional<double> speedup;    ///< Over the calls that both tables have a time for, at the same M.
  std::int64_t compared_calls = 0;  ///< Those calls.
  formats::LeftOut left_out;        ///< The others, if there is a baseline.
};

struct UntunedLists {
  /// The problems that `tuned` does not cover, heaviest first.
  UntunedLists(const formats::Workload& workload, const AiterTables* tuned, const Device& device);

  std::map<std::string, std::string> files;  ///< By aiter's name for each.
  std::int64_t shapes = 0;
  std::int64_t covered = 0;
  std::int64_t foreign = 0;  ///< Problems of types that aiter has no table for.
};

}  // namespace gemmsmith::tune

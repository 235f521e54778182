// A tuning run's folder. The list of jobs and the shards' journals are the record; the table, the CSV and the
// report are made from them.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/table.hpp"
#include "report/analysis.hpp"
#include "tune/journal.hpp"
#include "tune/shard.hpp"

namespace gemmsmith::tune {

class Folder {
 public:
  /// Files in other tools' formats, which are written whenever ours are.
  struct ExtraFiles {
    static constexpr std::string_view kStamp = "tune";

    std::vector<std::string> names = {};        ///< These files are written anew each time, with `kStamp`.
    std::vector<std::string> added_names = {};  ///< These files keep their earlier rows.
    std::function<void(const JobList&)> begin = [](const JobList&) {};  ///< It may throw InputError.
    /// It may add warnings and notes.
    std::function<void(report::Analysis&)> write = [](report::Analysis&) {};
    /// It is empty if applying the result takes `gemmsmith run`.
    std::string applying_variable = "GEMMSMITH_TABLE";
    std::string applied_file = "table.json";
  };

  explicit Folder(std::filesystem::path path) : path_(std::move(path)) {}
  Folder(std::filesystem::path path, ExtraFiles extra_files)
      : path_(std::move(path)), extra_files_(std::move(extra_files)) {}

  [[nodiscard]] std::filesystem::path table() const { return path_ / "table.json"; }
  [[nodiscard]] std::filesystem::path csv() const { return path_ / "result.csv"; }
  [[nodiscard]] std::filesystem::path report() const { return path_ / "report.html"; }
  [[nodiscard]] std::filesystem::path job_list() const { return path_ / "jobs.jsonl"; }
  [[nodiscard]] std::filesystem::path journal(const Shard& shard) const;

  /// Makes the folder. Throws InputError if tuning would replace an input, or a file that it did not write.
  void prepare(const std::vector<std::string>& inputs) const;
  /// Makes this the folder's latest run.
  void begin(const JobList& list) const;
  /// Reads the journals of all shards, and puts the oldest result first.
  [[nodiscard]] JournalContents read_journals() const;
  /// Analyses the latest run, as far as it has come. Throws InputError if there was none.
  [[nodiscard]] report::Analysis analyze() const;
  /// Writes the table, the CSV and the report from all that any shard has journalled. A row that came into
  /// the table from elsewhere gives way only to a result from after `started_at`, in seconds since 1970.
  [[nodiscard]] report::Analysis publish(const JobList& list, double started_at) const;

  /// The shell words that apply the table to a program.
  [[nodiscard]] std::string applying_line() const;

 private:
  std::filesystem::path path_;
  ExtraFiles extra_files_;
};

/// Returns the problems of a run's folder or of a table, with their counts, and nothing for any other path.
std::optional<workload::Workload> tuned_problems_at(const std::filesystem::path& path);

/// A folder that `tune` wrote stands for its table.
std::filesystem::path table_at(const std::filesystem::path& path);

}  // namespace gemmsmith::tune

// The files of AMD's QuickTune scripts, made from a run's results.
#pragma once

#include <filesystem>
#include <string>

#include "compat/hipblaslt/driver.hpp"
#include "tune/folder.hpp"

namespace gemmsmith::quicktune {

struct Run {
  std::filesystem::path folder;
  std::string input;  ///< Its name is part of the deduplicated log's.
  hipblaslt::BenchCommands commands;
  hipblaslt::Library library;  ///< For our back ends its revision is `kOwnRevision`.
  Device device;
  bool is_hipblaslt = false;  ///< Whether a bench measures, under the rules of hipBLASLt.
};

/// The deduplicated log, the commands that reproduce the timings, `tuning_result.csv` and the tuning files.
tune::Folder::ExtraFiles extra_files(const Run& run);

/// Writes a line for each job that has calls into `folder`, and returns the file's path.
std::filesystem::path write_unique_log(const std::vector<workload::Job>& jobs,
                                       const std::filesystem::path& folder, const std::string& input);

/// Removes the jobs with packed weights of a type or a layout that hipBLASLt cannot swizzle.
void drop_what_hipblaslt_cannot_swizzle(std::vector<workload::Job>& jobs);

}  // namespace gemmsmith::quicktune

// The files of AMD's QuickTune scripts, made from a run's results.
#pragma once

#include <filesystem>
#include <string>

#include "tune/folder.hpp"
#include "tune/rocm/driver.hpp"

namespace gemmsmith::tune {

inline constexpr const char* kTuningFileName = "tuning.txt";

struct QuickTuneRun {
  std::filesystem::path folder;
  std::string input;  ///< Its name is part of the deduplicated log's.
  BenchCommands commands;
  Library library;  ///< With `kOwnRevision` for our back ends.
  Device device;
  bool is_hipblaslt = false;  ///< Whether a bench measures, under the rules of hipBLASLt.
};

/// The deduplicated log, the commands that reproduce the timings, `tuning_result.csv` and the tuning files.
Folder::Companions quicktune_files(const QuickTuneRun& run);

/// Writes a line for each job that has calls into `folder`, and returns the file's path.
std::filesystem::path write_unique_log(const std::vector<Job>& jobs, const std::filesystem::path& folder,
                                       const std::string& input);

/// Whether hipBLASLt can swizzle these weights once A is transposed.
bool hipblaslt_can_swizzle(const Problem& problem);

/// `path` if it is a tuning file, else the one that tune wrote into this folder or beside this table.
std::optional<std::filesystem::path> find_tuning_file(const std::filesystem::path& path);

}  // namespace gemmsmith::tune

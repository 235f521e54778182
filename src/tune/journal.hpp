// The tuner's own files, as JSON with an object a line: the list of jobs, and journals of results.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/left_out.hpp"
#include "tune/job.hpp"
#include "tune/result.hpp"

namespace gemmsmith::tune {

/// What a run sets out to do. All its shards have the same.
struct JobList {
  std::vector<Job> jobs;
  std::string device;  ///< Device::name.
  std::string method;  ///< See Result::method.
  bool swizzle = false;
  std::string conditions = {};     ///< See `conditions_of`.
  formats::LeftOut left_out = {};  ///< The workload's calls that no job stands for.

  static constexpr std::string_view kFormat = "gemmsmith-jobs";

  /// With `kFormat` as its stamp.
  void save(const std::filesystem::path& path) const;
  /// Throws InputError with the line and the cause.
  static JobList load(const std::filesystem::path& path);
};

struct JournalContents {
  std::vector<Result> results;
  std::set<std::string> finished_shards;  ///< As `shard_label` gives them.
  std::vector<std::string> damage;        ///< Lines that were passed over, with the cause.

  /// A last line without its end is being written, or its writer was killed; it is left out. Throws
  /// InputError for a foreign file or a newer version.
  void read(const std::filesystem::path& path);
};

/// An exclusive lock on a file, which is created if need be. It ends with the process, however that ends.
class FileLock {
 public:
  /// Unless `wait`, throws InputError if another process has the lock.
  FileLock(const std::filesystem::path& path, bool wait);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  [[nodiscard]] int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

/// Appends to a journal, which it keeps locked.
class JournalWriter {
 public:
  /// Throws InputError if another run is writing it.
  explicit JournalWriter(const std::filesystem::path& path);

  void append(const Result& result);
  void append_finished_shard(const std::string& label);

 private:
  void write(const std::string& text);

  std::filesystem::path path_;
  FileLock lock_;
};

}  // namespace gemmsmith::tune

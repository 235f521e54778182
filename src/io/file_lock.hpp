#pragma once

#include <filesystem>

namespace gemmsmith::io {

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

}  // namespace gemmsmith::io

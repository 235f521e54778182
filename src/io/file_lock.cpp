#include "io/file_lock.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "core/files.hpp"
#include "core/refuse.hpp"

namespace gemmsmith::io {

FileLock::FileLock(const std::filesystem::path& path, bool wait)
    : descriptor_(::open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0)
    throw Error(fmt::format("{}: cannot be written: {}", path.string(), last_system_error()));
  // Some cluster file systems have no locks. Appending whole lines is still safe there.
  if (::flock(descriptor_, wait ? LOCK_EX : LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    ::close(descriptor_);
    refuse("another gemmsmith tune is already running in {}: it holds the lock on {}",
           path.parent_path().string(), path.filename().string());
  }
}

FileLock::~FileLock() { ::close(descriptor_); }

}  // namespace gemmsmith::io

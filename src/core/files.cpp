#include "core/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <functional>
#include <system_error>

#include "core/refuse.hpp"

namespace gemmsmith {

namespace fs = std::filesystem;

namespace {

constexpr const char* kStampAttribute = "user.gemmsmith";

/// The hash shows whether another program has changed the file in place.
std::string stamp_for(std::string_view stamp, std::string_view contents) {
  return fmt::format("{} {:x}", stamp, std::hash<std::string_view>{}(contents));
}

/// Writes and closes. Returns the cause of a failure, or nothing.
std::string fill_and_close(int descriptor, std::string_view contents, bool to_disk) {
  std::string failure;
  if (!write_all(descriptor, contents) || (to_disk && ::fsync(descriptor) != 0))
    failure = last_system_error();
  if (::close(descriptor) != 0 && failure.empty()) failure = last_system_error();
  return failure;
}

/// For what a rename would destroy, such as a pipe or /dev/stdout.
std::string write_in_place(const fs::path& path, std::string_view contents) {
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
  return descriptor < 0 ? last_system_error() : fill_and_close(descriptor, contents, false);
}

std::string write_and_rename(const fs::path& path, std::string_view contents, std::string_view stamp) {
  static std::atomic<unsigned> serial = 0;
  fs::path temporary;
  int descriptor = -1;
  // A process of the same id on another host may share the folder.
  while (descriptor < 0) {
    temporary = path.parent_path() / fmt::format(".gemmsmith-{}-{}.tmp", ::getpid(), serial++);
    descriptor = ::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0 && errno != EEXIST) return last_system_error();
  }
  if (!stamp.empty()) {
    // A failure only makes the file count as somebody else's.
    const std::string value = stamp_for(stamp, contents);
    ::fsetxattr(descriptor, kStampAttribute, value.data(), value.size(), 0);
  }
  std::string failure = fill_and_close(descriptor, contents, true);
  std::error_code error;
  const fs::file_status old = fs::status(path, error);
  if (fs::exists(old)) fs::permissions(temporary, old.permissions(), error);
  if (failure.empty() && ::rename(temporary.c_str(), path.c_str()) != 0) failure = last_system_error();
  if (!failure.empty()) ::unlink(temporary.c_str());
  return failure;
}

}  // namespace

std::string last_system_error() { return std::generic_category().message(errno); }

std::string write_memory_file(std::string_view contents) {
  const int descriptor = ::memfd_create("gemmsmith", MFD_CLOEXEC);
  if (descriptor < 0 || !write_all(descriptor, contents))
    throw Error("cannot make a file in memory: " + last_system_error());
  return fmt::format("/proc/{}/fd/{}", ::getpid(), descriptor);
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

std::ifstream open_input(const fs::path& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) refuse("{}: is a folder, not a file", path.string());
  std::ifstream stream(path, std::ios::binary);
  if (!stream) {
    const std::string cause = errno == ENOENT ? "no such file" : "cannot be read: " + last_system_error();
    refuse("{}: {}", path.string(), cause);
  }
  return stream;
}

std::string read_file(const fs::path& path, std::size_t max_bytes) {
  std::ifstream stream = open_input(path);
  const auto check_size = [&](std::size_t bytes) {
    if (bytes > max_bytes) refuse("{}: is larger than the limit of {} bytes", path.string(), max_bytes);
  };
  std::string contents;
  std::error_code error;
  if (const std::size_t size = fs::file_size(path, error); !error) {
    check_size(size);
    contents.reserve(size);
  }
  std::array<char, 65536> chunk{};
  while (stream) {
    stream.read(chunk.data(), chunk.size());
    contents.append(chunk.data(), stream.gcount());
    check_size(contents.size());
  }
  if (stream.bad()) refuse("{}: cannot be read: {}", path.string(), last_system_error());
  return contents;
}

std::string peek_file(const fs::path& path) {
  std::array<char, 4096> start{};
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return "";
  return {start.data(), static_cast<std::size_t>(open_input(path).read(start.data(), start.size()).gcount())};
}

void check_destination(std::string_view flag, const fs::path& path, const std::vector<std::string>& inputs) {
  std::error_code error;
  for (const std::string& input : inputs) {
    if (fs::equivalent(input, path, error))
      refuse("{} is {}, which is an input", flag, excerpt(path.string()));
  }
  if (fs::is_directory(path, error)) refuse("{} is {}, which is a folder", flag, excerpt(path.string()));
  if (path.has_parent_path() && !fs::is_directory(path.parent_path(), error))
    refuse("{} is {}, whose folder does not exist", flag, excerpt(path.string()));
}

bool holds_data(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && !fs::is_empty(path, ignored);
}

void check_signature(const fs::path& path, std::string_view signature, std::string_view kind) {
  if (holds_data(path) && peek_file(path).find(signature) == std::string::npos)
    refuse("{} is not {}, and would be replaced; choose another output", path.string(), kind);
}

void write_file(const fs::path& path, std::string_view contents, std::string_view stamp) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  std::string failure;
  if (fs::exists(status) && !fs::is_regular_file(status)) {
    failure = write_in_place(path, contents);
  } else {
    // A symbolic link stays one, and its target is replaced.
    const fs::path target = fs::canonical(path, error);
    failure = write_and_rename(error ? path : target, contents, stamp);
  }
  if (!failure.empty()) throw Error(fmt::format("{}: cannot be written: {}", path.string(), failure));
}

bool has_stamp(const fs::path& path, std::string_view stamp) {
  std::array<char, 256> value{};
  const ssize_t size = ::getxattr(path.c_str(), kStampAttribute, value.data(), value.size());
  return size > 0 && std::string_view(value.data(), size) == stamp_for(stamp, read_file(path, SIZE_MAX));
}

void write_for_other_tool(const fs::path& path, std::string_view contents, std::string_view stamp) {
  const auto loses_nothing = [&] {
    return fs::file_size(path) <= contents.size() && contents.starts_with(read_file(path, contents.size()));
  };
  if (holds_data(path) && !has_stamp(path, stamp) && !loses_nothing()) {
    refuse(
        "{} would be replaced, and is not marked as an earlier output of this command; remove it, or choose "
        "another output",
        path.string());
  }
  write_file(path, contents, stamp);
}

}  // namespace gemmsmith

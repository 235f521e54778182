// Reading and writing files, with errors that name the file and the cause.
#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

namespace gemmsmith {

/// Opens in binary mode; pipes are welcome. Throws InputError if the path is missing, a folder or unreadable.
std::ifstream open_input(const std::filesystem::path& path);

/// The whole file. Throws InputError like `open_input`, and for a file of more than `max_bytes`.
std::string read_file(const std::filesystem::path& path, std::size_t max_bytes);

/// The first bytes of a regular file, to tell its format by. Empty for anything else, so that a pipe stays
/// unread.
std::string peek_file(const std::filesystem::path& path);

/// For a check before long work: throws InputError, naming the flag, if `path` is a folder or lies in none,
/// or is one of the `inputs`.
void check_destination(std::string_view flag, const std::filesystem::path& path,
                       const std::vector<std::string>& inputs = {});

/// Whether there is a file with something in it, which a write would destroy.
bool holds_data(const std::filesystem::path& path);

/// Throws InputError if `path` holds data without `signature` among its first bytes. `kind` is a noun with
/// its article.
void check_signature(const std::filesystem::path& path, std::string_view signature, std::string_view kind);

/// Writes under a temporary name and renames, so that `path` holds the old contents or the new, never a part.
/// The folder must exist. Throws Error, and then leaves nothing behind.
///
/// Other tools' formats have no room for a signature of ours. A `stamp` takes its place, as an extended
/// attribute, where the file system has those.
void write_file(const std::filesystem::path& path, std::string_view contents, std::string_view stamp = {});

/// Whether the file was written with this stamp, and has not been changed since.
bool has_stamp(const std::filesystem::path& path, std::string_view stamp);

/// Writes a file in another tool's format. Throws InputError if that would destroy anything but an earlier
/// file with this stamp.
void write_for_other_tool(const std::filesystem::path& path, std::string_view contents,
                          std::string_view stamp);

/// A file in memory, which other processes can open by the returned path while this one lives. Throws Error.
std::string write_memory_file(std::string_view contents);

/// Writes all of `bytes` to an open file descriptor. On failure returns false, with the cause in `errno`.
[[nodiscard]] bool write_all(int descriptor, std::string_view bytes);

/// The text of `errno`.
std::string last_system_error();

}  // namespace gemmsmith

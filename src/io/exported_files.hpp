#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "io/sheet.hpp"

namespace gemmsmith::io {

/// Writes files in another tool's format, without replacing an input, and lists them for the user.
struct ExportedFiles {
  std::filesystem::path output;     ///< The file or the folder that the user named.
  std::vector<std::string> inputs;  ///< The files that must not be replaced.
  /// Only files with this stamp are replaced. It is empty if the caller has checked that itself.
  std::string stamp;
  Sheet listing = {};  ///< A row for each file that was written, with `path` and `holds`.

  /// `holds` says in a few words what is in the file. Throws InputError for a path that must be spared.
  void write(const std::filesystem::path& path, const std::string& text, const std::string& holds);
};

}  // namespace gemmsmith::io

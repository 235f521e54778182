#include "compat/hipblaslt/override_file.hpp"

#include <algorithm>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "runtime/tuning_table.hpp"
#include "tune/folder.hpp"

namespace gemmsmith::hipblaslt {

namespace fs = std::filesystem;

std::optional<fs::path> find_tuning_file(const fs::path& path) {
  std::error_code ignored;
  fs::path beside = path / kTuningFileName;
  if (!fs::is_directory(path, ignored)) {
    if (is_tuning_file(peek_file(path))) return path;
    if (path.filename() != tune::Folder("").table()) return std::nullopt;
    beside = path.parent_path() / kTuningFileName;
  }
  return fs::exists(beside, ignored) ? std::optional(beside) : std::nullopt;
}

bool is_vendors_tuning_file(const fs::path& path) {
  std::string start(kRevisionLabel.size() + kOwnRevision.size(), '\0');
  open_input(path).read(start.data(), std::ssize(start));
  return start.starts_with(kRevisionLabel) && !is_own_revision(start.substr(kRevisionLabel.size()));
}

std::optional<fs::path> override_file_for(const Table& table, const fs::path& path) {
  const auto is_hipblaslts = [](const TableRow& row) { return row.solution.starts_with("hipblaslt."); };
  if (std::ranges::none_of(table.rows(), is_hipblaslts)) return std::nullopt;
  fs::path file = path.parent_path() / kTuningFileName;
  if (!fs::exists(file))
    refuse("{} holds hipBLASLt's solutions, which apply through {}; that is missing", path.string(),
           file.string());
  return file;
}

}  // namespace gemmsmith::hipblaslt

#include "io/exported_files.hpp"

#include "core/files.hpp"

namespace gemmsmith::io {

void ExportedFiles::write(const std::filesystem::path& path, const std::string& text,
                          const std::string& holds) {
  std::error_code reported_below;
  if (path != output) std::filesystem::create_directories(path.parent_path(), reported_below);
  check_destination("the output", path, inputs);
  if (stamp.empty()) {
    write_file(path, text);
  } else {
    write_for_other_tool(path, text, stamp);
  }
  listing.push_back({{"path", path.string()}, {"holds", holds}});
}

}  // namespace gemmsmith::io

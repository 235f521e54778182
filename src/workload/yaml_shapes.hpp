// A YAML list of shapes, as in tritonBLAS's data sets.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>

#include "io/line_reader.hpp"
#include "io/yaml.hpp"

namespace gemmsmith::workload {

/// Gathers the lines that may be such a list, since only the whole of a file tells it from a log.
class YamlShapes {
 public:
  /// Lines above the first that looks like YAML are titles, and are not kept. Returns whether the line looks
  /// like YAML's own, and so is no row of a CSV.
  bool keep(const io::Line& line);
  [[nodiscard]] bool has_started() const { return lines_ > 0; }
  [[nodiscard]] bool looks_like_shapes() const { return has_list_ && size_keys_.size() > 1; }

  /// The items of lists, at any depth, that have an m, n or k; and the outermost items that hold none of
  /// those. Throws YamlError.
  void parse(const std::function<void(const io::YamlNode& item, bool is_shape)>& take) const;

 private:
  std::string text_;
  std::int64_t lines_ = 0;
  bool has_list_ = false;
  bool has_dash_ = false;
  std::set<char> size_keys_;
  bool is_too_large_ = false;
};

}  // namespace gemmsmith::workload

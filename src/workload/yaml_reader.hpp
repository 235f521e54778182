// Reads a YAML list of shapes, once the whole file has been seen.
#pragma once

#include <cstdint>

#include "workload/scan.hpp"
#include "workload/yaml_shapes.hpp"

namespace gemmsmith::workload {

class YamlReader {
 public:
  explicit YamlReader(Scan& scan) : scan_(scan) {}

  /// Keeps the current line for `finish`. Returns whether it looks like YAML, and so is no row of a CSV.
  bool keep_line();
  [[nodiscard]] bool looks_like_shapes() const { return yaml_.looks_like_shapes(); }
  void finish();

 private:
  Scan& scan_;
  YamlShapes yaml_;
  std::int64_t foreign_above_yaml_ = 0;  ///< YAML counts as other output until it has been parsed.
};

}  // namespace gemmsmith::workload

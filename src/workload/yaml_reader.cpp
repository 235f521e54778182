#include "workload/yaml_reader.hpp"

#include <algorithm>

#include "core/refuse.hpp"

namespace gemmsmith::workload {

bool YamlReader::keep_line() {
  if (!yaml_.has_started()) foreign_above_yaml_ = scan_.reading.foreign.lines;
  return yaml_.keep(scan_.line);
}

void YamlReader::finish() {
  const bool has_calls = !scan_.reading.formats.empty();
  try {
    // A log's other output may look like YAML without being it, and is then left as other output.
    if (has_calls) yaml_.parse([](const io::YamlNode& /*item*/, bool /*is_shape*/) {});
  } catch (const io::YamlError& error) {
    return scan_.note(fmt::format("no YAML list is read from it: line {}: {}", error.line(), error.what()));
  }
  Skipped& foreign = scan_.reading.foreign;
  foreign.lines = foreign_above_yaml_;
  foreign.first.resize(std::min<std::size_t>(foreign.first.size(), foreign.lines));
  const io::Line last = scan_.line;
  try {
    yaml_.parse([&](const io::YamlNode& item, bool is_shape) {
      const bool may_be_cut =
          !last.ended && std::ranges::count(item.children, last.number, &io::YamlNode::line) > 0;
      scan_.line = {item.children.empty() ? item.text : item.children.front().key, item.line, !may_be_cut};
      is_shape ? scan_.take_shape(item.fields(), "YAML list") : scan_.skip(foreign, "not a GEMM call");
    });
  } catch (const io::YamlError& error) {
    refuse("{}:{}: {}", scan_.lines.name(), error.line(), error.what());
  }
}

}  // namespace gemmsmith::workload

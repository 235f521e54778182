#include "workload/yaml_shapes.hpp"

#include <fmt/format.h>

#include "io/text.hpp"

namespace gemmsmith::workload {
namespace {

constexpr std::size_t kMostBytes = std::size_t{64} << 20;

void find_size_keys(std::string_view text, std::set<char>& keys) {
  while (contains(text, ":")) {
    const std::string_view before = strip_blanks(take_until(text, ':'));
    const std::string_view key = unquote(before.substr(before.find_last_of(" \t{,") + 1));
    if (is_one_of(key, {"m", "n", "k"})) keys.insert(lower(key[0]));
  }
}

/// What is nested in a shape, such as its tiles, is no shape.
bool take_shapes(const io::YamlNode& node, bool is_item,
                 const std::function<void(const io::YamlNode&, bool)>& take) {
  if (is_item && node.fields().has({"m", "n", "k"})) {
    take(node, true);
    return true;
  }
  bool found = false;
  for (const io::YamlNode& child : node.children)
    found |= take_shapes(child, node.kind == io::YamlNode::Kind::list, take);
  return found;
}

}  // namespace

bool YamlShapes::keep(const io::Line& line) {
  const std::string_view text = strip_blanks(line.text);
  if (text.starts_with('#') || text.starts_with("```")) return false;
  const bool has_dash = text == "-" || text.starts_with("- ");
  const bool is_list = has_dash || text == "[" || text.starts_with("[{") || contains(text, ": [");
  if (!has_started() && !is_list && !text.ends_with(':') && !contains(text, ": &")) return text == "---";
  has_list_ |= is_list;
  has_dash_ |= has_dash;
  if (!looks_like_shapes()) find_size_keys(text, size_keys_);
  // Empty lines stand in for those that were not kept, so that the parser's line numbers are the file's.
  const auto line_ends = static_cast<std::size_t>(line.number - std::max<std::int64_t>(lines_, 1));
  is_too_large_ |= text_.size() + line_ends + line.text.size() > kMostBytes;
  if (!is_too_large_) {
    text_.append(line_ends, '\n').append(line.text);
    lines_ = line.number;
  }
  if (is_one_of(text, {"-", "---", "..."})) return true;
  return has_dash_ && contains(text, ":") && (has_dash || is_blank(line.text[0]));
}

void YamlShapes::parse(const std::function<void(const io::YamlNode&, bool)>& take) const {
  if (is_too_large_)
    throw io::YamlError(lines_ + 1,
                        fmt::format("the YAML is larger than the limit of {} MiB", kMostBytes >> 20));
  io::parse_yaml(text_, [&](const io::YamlNode& node, bool is_item) {
    if (!take_shapes(node, is_item, take) && !(node.children.empty() && node.text.empty())) take(node, false);
  });
}

}  // namespace gemmsmith::workload

// YAML as a tree of texts, with its aliases and merge keys resolved.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "gemmsmith/error.hpp"
#include "io/fields.hpp"

namespace gemmsmith::io {

/// The message is the cause alone, so that the caller can put its file before the line.
class YamlError : public InputError {
 public:
  YamlError(std::int64_t line, const std::string& cause) : InputError(cause), line_(line) {}
  [[nodiscard]] std::int64_t line() const { return line_; }

 private:
  std::int64_t line_;
};

struct YamlNode {
  enum class Kind : std::uint8_t { scalar, list, mapping };

  Kind kind = Kind::scalar;
  std::int64_t line = 0;
  std::string key = {};   ///< Its name in the mapping that holds it.
  std::string text = {};  ///< A list's or a mapping's is a placeholder for messages.
  std::vector<YamlNode> children = {};

  /// A mapping's own members, without those nested in them. They point into this node.
  [[nodiscard]] Fields fields() const;
};

/// Hands over each item of a document that is a list as soon as it is whole, so that a long list takes little
/// memory. Any other document is handed over as one node, with `is_item` false. Throws YamlError.
void parse_yaml(std::string_view text, const std::function<void(YamlNode node, bool is_item)>& take);

/// hipBLASLt logs the fields that it leaves out as ", : ", which YAML parsers refuse.
std::string without_empty_pairs(std::string_view line);

}  // namespace gemmsmith::io

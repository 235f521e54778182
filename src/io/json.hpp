#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gemmsmith::io {

/// The members of a JSON object and of the objects inside it, as "outer.inner" and the value's text. Nulls
/// are left out, and so are Python's Infinity and NaN; their names go to `nulls`. Throws InputError for text
/// that is not one object, or is nested more than 64 deep.
std::vector<std::pair<std::string, std::string>> flatten_json(std::string_view text,
                                                              std::vector<std::string>* nulls = nullptr);

/// The texts of the items in a list that `flatten_json` gave. Any other value has none.
std::vector<std::string> items_of(std::string_view list);

struct JsonMember {
  std::string name;
  std::string text;  ///< It holds JSON, and is empty for an object whose members are listed.
  std::vector<JsonMember> members = {};

  [[nodiscard]] bool is_object() const { return text.empty(); }
  bool operator==(const JsonMember&) const = default;
};

/// Two levels of an object's members, in the file's order and with repeated names. Throws like
/// `flatten_json`.
std::vector<JsonMember> parse_members(std::string_view text);

/// The text as a JSON string. Bytes that are not UTF-8 are replaced.
std::string quote_json(const std::string& text);

}  // namespace gemmsmith::io

// The JSON library is slow to compile, so the readers use it only through this file.
#include "io/json.hpp"

#include <algorithm>
#include <functional>
#include <nlohmann/json.hpp>

#include "gemmsmith/error.hpp"

namespace gemmsmith::io {
namespace {

std::string text_of(const nlohmann::json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

/// Python's `json` writes these words for numbers that JSON lacks.
std::string with_nulls_for_non_finite(std::string_view text) {
  std::string strict;
  bool in_string = false;
  while (!text.empty()) {
    for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
      if (in_string || !text.starts_with(word)) continue;
      strict += "null";
      text.remove_prefix(word.size());
    }
    const std::string_view letter = text.substr(0, text.starts_with('\\') ? 2 : 1);
    in_string ^= letter == "\"";
    strict += letter;
    text.remove_prefix(letter.size());
  }
  return strict;
}

void flatten(const nlohmann::json& object, const std::string& prefix,
             std::vector<std::pair<std::string, std::string>>& members, std::vector<std::string>* nulls) {
  constexpr std::size_t kLongestName = 256;
  for (const auto& [name, value] : object.items()) {
    if (prefix.size() + name.size() > kLongestName) continue;
    if (value.is_object()) {
      flatten(value, prefix + name + '.', members, nulls);
    } else if (!value.is_null()) {
      members.emplace_back(prefix + name, text_of(value));
    } else if (nulls != nullptr) {
      nulls->push_back(prefix + name);
    }
  }
}

using Event = nlohmann::json::parse_event_t;

nlohmann::json parse_object(std::string_view text,
                            const std::function<void(int, Event, const nlohmann::json&)>& watch) {
  const auto on_event = [&](int depth, Event event, const nlohmann::json& parsed) {
    if (depth > 64) throw InputError("the JSON is nested more than 64 deep");
    if (watch) watch(depth, event, parsed);
    return true;
  };
  try {
    auto document = nlohmann::json::parse(text, on_event, true, true);
    if (!document.is_object()) throw InputError("the JSON is not an object");
    return document;
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    throw InputError("the JSON is truncated or malformed: " +
                     std::string(message.substr(message.find("] ") + 2, 200)));
  }
}

}  // namespace

std::vector<std::pair<std::string, std::string>> flatten_json(std::string_view text,
                                                              std::vector<std::string>* nulls) {
  std::vector<std::pair<std::string, std::string>> members;
  flatten(parse_object(with_nulls_for_non_finite(text), nullptr), "", members, nulls);
  return members;
}

std::vector<std::string> items_of(std::string_view list) {
  const auto flat = [](int depth, Event /*event*/, const nlohmann::json& /*parsed*/) { return depth < 2; };
  const auto parsed = nlohmann::json::parse(list, flat, false);
  std::vector<std::string> items;
  if (!parsed.is_array()) return items;
  for (const nlohmann::json& item : parsed) items.push_back(text_of(item));
  return items;
}

std::vector<JsonMember> parse_members(std::string_view text) {
  std::vector<JsonMember> members;
  parse_object(text, [&](int depth, Event event, const nlohmann::json& parsed) {
    if (depth == 0 || depth > 2 || (depth == 2 && members.empty())) return;
    std::vector<JsonMember>& level = depth == 1 ? members : members.back().members;
    if (event == Event::key) level.push_back({parsed.get<std::string>(), ""});
    const bool has_ended =
        event == Event::value || event == Event::array_end || (event == Event::object_end && depth == 2);
    if (has_ended && !level.empty()) level.back().text = parsed.dump();
  });
  return members;
}

std::string quote_json(const std::string& text) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(text, is_plain)) return '"' + text + '"';
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace gemmsmith::io

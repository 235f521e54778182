// The formats layer's only use of the JSON library, which is slow to compile.
#include "formats/json.hpp"

#include <nlohmann/json.hpp>

#include "gemmsmith/error.hpp"

namespace gemmsmith::formats {
namespace {

void flatten(const nlohmann::json& object, const std::string& prefix,
             std::vector<std::pair<std::string, std::string>>& members) {
  constexpr std::size_t kLongestName = 256;
  for (const auto& [name, value] : object.items()) {
    if (value.is_null() || prefix.size() + name.size() > kLongestName) continue;
    if (value.is_object()) {
      flatten(value, prefix + name + '.', members);
    } else {
      members.emplace_back(prefix + name, value.is_string() ? value.get<std::string>() : value.dump());
    }
  }
}

}  // namespace

std::vector<std::pair<std::string, std::string>> flatten_json(std::string_view text) {
  const auto limit_depth = [](int depth, nlohmann::json::parse_event_t, const nlohmann::json&) {
    if (depth > 64) throw InputError("the JSON is nested more than 64 deep");
    return true;
  };
  try {
    const auto document = nlohmann::json::parse(text, limit_depth, true, true);
    if (!document.is_object()) throw InputError("the JSON is not an object");
    std::vector<std::pair<std::string, std::string>> members;
    flatten(document, "", members);
    return members;
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    throw InputError("the JSON is truncated or malformed: " +
                     std::string(message.substr(message.find("] ") + 2, 200)));
  }
}

std::string quote_json(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace gemmsmith::formats

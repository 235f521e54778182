// The formats layer's only use of the JSON library, which is slow to compile.
#include <nlohmann/json.hpp>
#include <type_traits>

#include "formats/sheet.hpp"

namespace gemmsmith::formats {
namespace {

using Json = nlohmann::ordered_json;

Json to_object(const Record& record) {
  Json object = Json::object();
  for (const auto& [name, cell] : record) {
    Json& slot = object[name];
    std::visit(
        [&slot]<typename Value>(const Value& value) {
          if constexpr (!std::is_same_v<Value, std::monostate>) slot = value;
        },
        cell);
  }
  return object;
}

}  // namespace

std::string to_json(const Record& summary, const std::vector<std::pair<std::string, Sheet>>& sheets) {
  Json document = to_object(summary);
  for (const auto& [name, sheet] : sheets) {
    Json& rows = document[name] = Json::array();
    for (const Record& record : sheet) rows.push_back(to_object(record));
  }
  return document.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace gemmsmith::formats

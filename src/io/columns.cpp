#include "io/columns.hpp"

#include <algorithm>

namespace gemmsmith::io {
namespace {

std::string comma_separated(const Columns& columns, std::string Columns::value_type::* part) {
  std::string line;
  for (const auto& column : columns) line.append(column.*part).push_back(',');
  return line.substr(0, line.size() - 1);
}

}  // namespace

std::string_view value_in(const Columns& columns, std::string_view name) {
  const auto found = std::ranges::find(columns, name, &Columns::value_type::first);
  return found != columns.end() ? std::string_view(found->second) : "";
}

Fields fields_of(const Columns& columns) {
  Fields fields;
  for (const auto& [name, value] : columns) fields.add(name, value);
  return fields;
}

std::string header_line(const Columns& columns) {
  return comma_separated(columns, &Columns::value_type::first);
}
std::string value_line(const Columns& columns) {
  return comma_separated(columns, &Columns::value_type::second);
}

}  // namespace gemmsmith::io

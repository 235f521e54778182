#include "formats/sheet.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace gemmsmith::formats {
namespace {

std::string csv_field(const Cell& cell) {
  if (const auto* number = std::get_if<double>(&cell)) return fmt::format("{:.7g}", *number);
  if (std::holds_alternative<std::monostate>(cell)) return "";
  const auto* text = std::get_if<std::string>(&cell);
  if (text == nullptr) return to_text(cell);

  std::string field = text->find_first_of("=+-@\t\r") == 0 ? "'" : "";
  for (const char c : *text) field.append(c == '"' ? 2 : 1, c);
  return field.find_first_of(",;\"\r\n") == std::string::npos ? field : '"' + field + '"';
}

/// Adds one column to `lines`, of which the first is the heading.
void append_column(const Sheet& sheet, std::string_view name, std::vector<std::string>& lines) {
  std::vector<std::string> texts{std::string(name)};
  bool is_used = false;
  bool is_text = false;
  for (const Record& record : sheet) {
    const auto found = std::ranges::find(record, name, &Record::value_type::first);
    const Cell cell = found != record.end() ? found->second : Cell{};
    texts.push_back(to_text(cell));
    is_used |= !is_empty(cell);
    is_text |= std::holds_alternative<std::string>(cell);
  }
  if (!is_used) return;
  const std::size_t width = std::ranges::max(texts, {}, &std::string::size).size();
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const std::string padding(width - texts[i].size(), ' ');
    lines[i] += (is_text ? texts[i] + padding : padding + texts[i]) + "  ";
  }
}

}  // namespace

bool is_empty(const Cell& cell) {
  const auto* text = std::get_if<std::string>(&cell);
  return text != nullptr ? text->empty() : std::holds_alternative<std::monostate>(cell);
}

Record joined(Record left, const Record& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

std::string to_text(const Cell& cell) {
  if (const auto* text = std::get_if<std::string>(&cell)) return *text;
  if (const auto* whole = std::get_if<std::int64_t>(&cell)) return std::to_string(*whole);
  if (const auto* flag = std::get_if<bool>(&cell)) return *flag ? "true" : "false";
  const auto* number = std::get_if<double>(&cell);
  if (number == nullptr) return "-";
  int decimals = 3;
  for (double size = std::abs(*number); size >= 10 && decimals > 0; size /= 10) --decimals;
  return fmt::format("{:.{}f}", *number, decimals);
}

std::string to_text(const Sheet& sheet, const std::vector<std::string_view>& columns) {
  if (sheet.empty()) return "";
  std::vector<std::string> lines(sheet.size() + 1);
  for (const std::string_view name : columns) append_column(sheet, name, lines);
  std::string text;
  for (const std::string& line : lines) text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  return text;
}

std::string to_csv(const Sheet& sheet) {
  if (sheet.empty()) return "";
  std::string text;
  for (const auto& [name, cell] : sheet.front()) text += name + ',';
  text.back() = '\n';
  for (const Record& record : sheet) {
    for (const auto& [name, cell] : record) text += csv_field(cell) + ',';
    text.back() = '\n';
  }
  return text;
}

}  // namespace gemmsmith::formats

#include "formats/sheet.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "formats/json.hpp"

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

std::string json_string(const std::string& text) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  return std::ranges::all_of(text, is_plain) ? '"' + text + '"' : quote_json(text);
}

std::string json_value(const Cell& cell) {
  if (const auto* text = std::get_if<std::string>(&cell)) return json_string(*text);
  if (const auto* number = std::get_if<double>(&cell))
    return std::isfinite(*number) ? fmt::format("{}", *number) : "null";
  return is_empty(cell) ? "null" : to_text(cell);
}

std::string json_members(const Record& record) {
  std::string text;
  for (const auto& [name, cell] : record)
    text.append(text.empty() ? "" : ", ").append(json_string(name)).append(": ").append(json_value(cell));
  return text;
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
  left.reserve(left.size() + right.size());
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

std::string to_json(const Record& summary, const std::vector<std::pair<std::string, Sheet>>& sheets) {
  std::string text = '{' + json_members(summary);
  for (const auto& [name, sheet] : sheets) {
    text += (text.size() > 1 ? ",\n" : "") + json_string(name) + ": [";
    for (const Record& record : sheet)
      text += (text.back() == '[' ? "\n  {" : ",\n  {") + json_members(record) + '}';
    text += sheet.empty() ? "]" : "\n]";
  }
  text += "}\n";
  return text;
}

}  // namespace gemmsmith::formats

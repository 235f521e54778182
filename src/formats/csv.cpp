#include "formats/csv.hpp"

#include <algorithm>

#include "core/refuse.hpp"
#include "formats/text.hpp"

namespace gemmsmith::formats {
namespace {

/// Spreadsheets pad with no-break spaces too.
std::string tidy(std::string_view cell) {
  constexpr std::string_view kNoBreakSpace = "\u00A0";
  for (cell = strip_blanks(cell); cell.starts_with(kNoBreakSpace);)
    cell = strip_blanks(cell.substr(kNoBreakSpace.size()));
  while (cell.ends_with(kNoBreakSpace))
    cell = strip_blanks(cell.substr(0, cell.size() - kNoBreakSpace.size()));
  return std::string(cell);
}

}  // namespace

std::vector<std::string> split_csv(std::string_view line, char separator) {
  std::vector<std::string> cells;
  std::string cell;
  bool quoted = false;
  if (separator == ' ') line = strip_blanks(line);
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '"') {
      const bool doubled = quoted && line.substr(i + 1).starts_with('"');
      if (doubled) cell += line[++i];
      quoted = doubled || !quoted;
    } else if (line[i] != separator || quoted) {
      cell += line[i];
    } else if (separator != ' ' || line[i - 1] != ' ') {
      cells.push_back(tidy(cell));
      cell.clear();
    }
  }
  cells.push_back(tidy(cell));
  return cells;
}

std::optional<CsvHeader> CsvHeader::detect(std::string_view line, Fields::Names required) {
  // hipblaslt-bench numbers its headers "[0]:", and NumPy starts them with "#".
  if (line.starts_with('[') && contains(line, "]:")) take_until(line, ':');

  if (line.starts_with('#')) line.remove_prefix(1);

  for (const char separator : {',', ';', '\t', '|', ' '}) {
    CsvHeader header;
    header.separator_ = separator;
    header.names_ = split_csv(line, separator);
    const auto is_there_once = [&](std::string_view name) {
      return std::ranges::count_if(header.names_,
                                   [&](const std::string& cell) { return same_letters(cell, name); }) == 1;
    };
    if (std::ranges::all_of(required, is_there_once)) return header;
  }
  return std::nullopt;
}

Fields CsvHeader::row(std::string_view line, bool ended) {
  cells_ = split_csv(line, separator_);
  while (cells_.size() > names_.size() && cells_.back().empty()) cells_.pop_back();
  if (cells_.size() > names_.size() || (cells_.size() < names_.size() && (!ended || separator_ == ' '))) {
    refuse("the row has {} cells, but the header has {}", cells_.size(), names_.size());
  }
  Fields fields;
  for (std::size_t i = 0; i < cells_.size(); ++i) {
    if (!cells_[i].empty()) fields.add(names_[i], cells_[i]);
  }
  return fields;
}

}  // namespace gemmsmith::formats

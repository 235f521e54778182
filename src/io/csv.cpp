#include "io/csv.hpp"

#include <algorithm>

#include "core/files.hpp"
#include "core/refuse.hpp"
#include "io/line_reader.hpp"
#include "io/text.hpp"

namespace gemmsmith::io {
namespace {

struct Cells {
  std::vector<std::string> texts;
  bool within_quotes = false;
};

/// Trims and unquotes. A blank as `separator` stands for any run of blanks.
Cells split_csv(std::string_view line, char separator) {
  Cells cells;
  std::string cell;
  bool is_blank_so_far = true;
  if (separator == ' ') line = strip_blanks(line);
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '"' && (cells.within_quotes || is_blank_so_far)) {
      const bool doubled = cells.within_quotes && line.substr(i + 1).starts_with('"');
      if (doubled) cell += line[++i];
      cells.within_quotes = doubled || !cells.within_quotes;
    } else if (line[i] != separator || cells.within_quotes) {
      cell += line[i];
      is_blank_so_far &= is_blank(line[i]);
    } else if (separator != ' ' || line[i - 1] != ' ') {
      cells.texts.emplace_back(strip_spaces(cell));
      cell.clear();
      is_blank_so_far = true;
    }
  }
  cells.texts.emplace_back(strip_spaces(cell));
  return cells;
}

}  // namespace

std::optional<CsvHeader> CsvHeader::detect(std::string_view line, Fields::Names required) {
  // hipblaslt-bench numbers its headers "[0]:", and NumPy starts them with "#".
  if (line.starts_with('[') && contains(line, "]:")) take_until(line, ':');

  if (line.starts_with('#')) line.remove_prefix(1);

  for (const char separator : {',', ';', '\t', '|', ' '}) {
    CsvHeader header;
    header.separator_ = separator;
    header.names_ = split_csv(line, separator).texts;
    for (std::string& name : header.names_)
      std::ranges::replace_if(name, [](char c) { return c == ' ' || c == '-'; }, '_');
    const auto is_there_once = [&](std::string_view name) {
      return std::ranges::count_if(header.names_,
                                   [&](const std::string& cell) { return same_letters(cell, name); }) == 1;
    };
    if (std::ranges::all_of(required, is_there_once)) return header;
  }
  return std::nullopt;
}

bool CsvHeader::ends_within_quotes(std::string_view line) const {
  return contains(line, "\"") && split_csv(line, separator_).within_quotes;
}

Fields CsvHeader::row(std::string_view line, bool ended) {
  cells_ = split_csv(line, separator_).texts;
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

bool is_csv_name(std::string_view path) { return to_lower(path).ends_with(".csv"); }

std::vector<std::string> read_csv(const std::filesystem::path& path, Fields::Names required,
                                  const std::function<void(const Fields&, std::int64_t)>& take) {
  constexpr std::int64_t kMostLines = 1'000'000;
  std::ifstream stream = open_input(path);
  LineReader lines(stream, path.string());
  std::optional<CsvHeader> header;
  while (const std::optional<Line> line = lines.next()) {
    try {
      if (line->number > kMostLines) refuse("there are more than the limit of {} lines", kMostLines);
      if (strip_blanks(line->text).empty() || line->text.starts_with('#')) continue;
      if (auto found = is_digit(line->text[0]) ? std::nullopt : CsvHeader::detect(line->text, required)) {
        header = std::move(found);
      } else if (header) {
        const Fields row = header->row(line->text, line->ended);
        if (!row.all().empty()) take(row, line->number);
      }
    } catch (const InputError& error) {
      refuse("{}:{}: {}", path.string(), line->number, error.what());
    }
  }
  if (!header) refuse("{}: has no header with the columns {}", path.string(), fmt::join(required, ", "));
  return header->names();
}

}  // namespace gemmsmith::io

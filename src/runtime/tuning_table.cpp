#include "runtime/tuning_table.hpp"

#include <charconv>

#include "core/refuse.hpp"
#include "core/text.hpp"
#include "core/utf8.hpp"

namespace gemmsmith {
namespace {

std::string_view without_lead(std::string_view text) {
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  return text.substr(std::min(text.size(), text.find_first_not_of(kBlanks)));
}

TableRow row_of(std::string_view header, std::string_view values) {
  TableRow row{.m = -1};
  while (!header.empty()) {
    const std::string_view column = take_until(header, ',');
    // The device comes last, and its name may hold commas.
    const std::string_view value = header.empty() ? values : take_until(values, ',');
    if (column == "n") row.m = to_integer<std::int64_t>(value).value_or(-1);
    if (column == "us") std::from_chars(value.data(), value.data() + value.size(), row.us);
    if (column == "table_key") row.key = value;
    if (column == "solution_name") row.solution = value;
    if (column == "device") row.device = value;
  }
  if (row.m < 0 || row.key.empty() || row.solution.empty() || row.device.empty())
    refuse("a row needs n, table_key, solution_name and device, below a header that names them");
  return row;
}

}  // namespace

std::int64_t solution_index(std::string_view solution_name) {
  std::uint64_t hash = 0xCBF29CE484222325;  // FNV-1a
  for (const unsigned char letter : solution_name) hash = (hash ^ letter) * 0x100000001B3;
  return kLeastSolutionIndex + static_cast<std::int64_t>(hash % 2'000'000'011);
}

bool is_tuning_file(std::string_view text) { return without_lead(text).starts_with(kRevisionLabel); }

Table parse_tuning_table(std::string_view text, const std::string& name) {
  const std::string_view file = text;
  text = without_lead(text).substr(kRevisionLabel.size());
  const std::string_view revision = strip_blanks(take_until(text, '\n'));
  if (!is_own_revision(revision)) {
    refuse(
        "{}: holds the solution indices of hipBLASLt {}, which only that library knows; apply it with "
        "HIPBLASLT_TUNING_OVERRIDE_FILE",
        name, excerpt(revision));
  }
  if (revision != kOwnRevision)
    refuse("{}: has version {}, but this gemmsmith reads {}", name, excerpt(revision), kOwnRevision);

  Table table;
  std::string_view header;
  while (!text.empty()) {
    const bool is_ended = text.find('\n') != std::string_view::npos;
    const std::string_view line = strip_blanks(take_until(text, '\n'));
    try {
      if (line.starts_with("transA")) {
        header = line;
      } else if (!line.empty()) {
        table.add(row_of(header, line));
      }
    } catch (const InputError& error) {
      refuse("{}:{}: {}{}", name, 1 + std::count(file.data(), line.data(), '\n'), error.what(),
             is_ended ? "" : "; is the file truncated?");
    }
  }
  return table;
}

}  // namespace gemmsmith

#include "workload/csv_reader.hpp"

#include <algorithm>

#include "core/refuse.hpp"
#include "io/text.hpp"

namespace gemmsmith::workload {
namespace {

constexpr int kMostCellLines = 50;
/// A CSV's header is looked for in this many lines, below any titles.
constexpr std::int64_t kHeaderLines = 100;

/// A spreadsheet's errors start like comments.
bool is_comment(std::string_view line) {
  return line.starts_with('#') && !is_one_of(line.substr(0, line.find_first_of(",;\t| ")),
                                             {"#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NUM!", "#NAME?"});
}

}  // namespace

/// Our own results list the calls that their workload left out.
void CsvReader::take_left_out(const io::Fields& row) {
  try {
    scan_.list_unsupported(std::string(row.text({"reason"})), row.size({"count"}));
  } catch (const InputError& error) {
    scan_.tally({.kind = Outcome::Kind::malformed, .cause = error.what()});
  }
}

/// A quoted cell may hold line breaks.
std::string CsvReader::whole_record() {
  std::string record(scan_.line.text);
  for (int more = 0; header_->ends_within_quotes(record); ++more) {
    const std::optional<io::Line> next = more < kMostCellLines ? scan_.lines.next() : std::nullopt;
    if (!next) refuse("{}: a quote is opened and not closed; is the file truncated?", scan_.where());
    record.append(" ").append(next->text);
    scan_.line = {next->text, scan_.line.number, next->ended};
  }
  return record;
}

bool CsvReader::take_header() {
  const std::string_view line = scan_.line.text;
  std::optional<io::CsvHeader> header =
      contains(line, ":") ? TraceLensSheet::detect_header(line) : std::nullopt;
  const bool is_tracelens = header.has_value();
  if (!header) header = io::CsvHeader::detect(line, {"m", "n", "k"});
  if (!header) header = io::CsvHeader::detect(line, {"token", "model_dim", "inter_dim"});
  if (!header) return false;
  header_ = std::move(header);
  is_tracelens_ = is_tracelens;
  return true;
}

bool CsvReader::take_line(std::string_view text) {
  if (!header_ && (scan_.line.number > kHeaderLines || !scan_.reading.formats.empty())) return false;
  const bool may_be_header = text.find_first_of("kK") != std::string_view::npos && !is_digit(text[0]);
  if (may_be_header && take_header()) return true;
  if (!header_ || is_comment(text)) return false;
  const std::string record = whole_record();
  io::Fields row;
  try {
    row = header_->row(record, scan_.line.ended);
  } catch (const InputError& error) {
    scan_.tally({.kind = Outcome::Kind::malformed, .cause = error.what()});
    return true;
  }
  const auto says_total = [](const io::Fields::Field& cell) {
    return is_one_of(cell.value, {"total", "total:", "totals", "subtotal", "grand total"});
  };
  if (std::ranges::any_of(row.all(), says_total)) {
    scan_.skip(scan_.reading.foreign, "a row of totals");
  } else if (row.text({"status"}) == LeftOut::kStatus) {
    take_left_out(row);
  } else if (row.all().size() == 1 && scan_.line.ended) {
    scan_.skip(scan_.reading.foreign, "not a GEMM call");
  } else if (!row.all().empty()) {
    is_tracelens_ ? tracelens_.take_row(row) : scan_.take_shape(row, "CSV");
  }
  return true;
}

}  // namespace gemmsmith::workload
